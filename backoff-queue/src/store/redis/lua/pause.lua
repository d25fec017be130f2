-- ARGV: the call's number; pause or resume; and the key, or '' for the whole queue.
if is_format_1 then return needs_upgrade() end
return once(tonumber(ARGV[1]), function()
  local key = ARGV[3]
  if ARGV[2] == 'pause' then
    if not found then call('SET', format, FORMAT) end
    call('SADD', paused, key)
  elseif call('SREM', paused, key) == 1 then
    tend({ [key] = true })
    wake()
  end
  return 0
end)
