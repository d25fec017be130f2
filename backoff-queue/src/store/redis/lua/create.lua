-- Makes the queue exist, and leaves one in any format as it is. To do that twice is to do it once, so it needs no receipt.
if not found then call('SET', format, FORMAT) end
return 0
