-- ARGV: the call's number; cancel, redrive or purge; then ids. Returns how many jobs changed.
return once(tonumber(ARGV[1]), function()
  local change, ids, seen = ARGV[2], {}, {}
  for i = 3, #ARGV do
    local id = ARGV[i]
    local at = not seen[id] and redis.call('ZSCORE', change == 'cancel' and live or dead, id)
    local running = at and tonumber(at) > now and redis.call('HEXISTS', leases, id) == 1
    if at and not running then append(ids, id) end
    seen[id] = true
  end

  if change == 'cancel' then
    each('ZREM', live, ids)
    for _, hash in ipairs({ states, leases, losses }) do rarely('HDEL', hash, ids) end
  else
    each('ZREM', dead, ids)
    each('HDEL', letters, ids)
  end
  if change == 'redrive' then
    local entries = {}
    for _, id in ipairs(ids) do append(entries, now, id) end
    schedule(entries, now)
  else
    each('HDEL', jobs, ids)
  end
  return #ids
end)
