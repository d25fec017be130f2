-- ARGV: the call's number; cancel, redrive or purge; then ids. Returns how many jobs changed.
local function is_waiting(id)
  local at = call('ZSCORE', live, id) or call('ZSCORE', running, id)
  if not at then return call('ZSCORE', keyed, id) end
  return tonumber(at) <= now or call('HEXISTS', leases, id) == 0
end

return once(tonumber(ARGV[1]), function()
  local change, ids, seen = ARGV[2], {}, {}
  for i = 3, #ARGV do
    local id = ARGV[i]
    if not seen[id] then
      local fits
      if change == 'cancel' then fits = is_waiting(id) else fits = call('ZSCORE', dead, id) end
      if fits then append(ids, id) end
    end
    seen[id] = true
  end

  local owners = rarely('HMGET', keys, ids)
  if change == 'cancel' then
    local untended = take_out(ids, owners)
    each('ZREM', live, ids)
    for _, hash in ipairs({ states, leases, losses }) do rarely('HDEL', hash, ids) end
    forget(ids)
    untended[''] = true
    tend(untended)
  elseif change == 'redrive' then
    each('ZREM', dead, ids)
    each('HDEL', letters, ids)
    line_up(ids, owners, {})
  else
    each('ZREM', dead, ids)
    forget(ids)
  end
  return #ids
end)
