-- ARGV: the call's number; pause or resume; and the key, or '' for the whole queue.
if is_format_1 then return needs_upgrade() end
return once(tonumber(ARGV[1]), function()
  local key = ARGV[3]
  if ARGV[2] == 'pause' then
    if not found then redis.call('SET', format, FORMAT) end
    redis.call('SADD', paused, key)
  elseif redis.call('SREM', paused, key) == 1 then
    tend({ [key] = true })
    wake()
  end
  return 0
end)
