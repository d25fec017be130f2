-- ARGV: the call's number. Returns whether the queue was in format 1.
-- Format 2 only adds to format 1, so no job is touched.
return once(tonumber(ARGV[1]), function()
  if is_format_1 then call('SET', format, FORMAT) end
  return is_format_1 and 1 or 0
end)
