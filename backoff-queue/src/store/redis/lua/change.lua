-- ARGV: the call's number; run-now, redrive, cancel or purge; then each job's id, and the milliseconds
-- until it is to be due. No id comes twice. Returns how many jobs were in the state to be changed.

-- When a job is due, in milliseconds, if it is waiting.
local function waits_until(id)
  local at = tonumber(call('ZSCORE', live, id) or call('ZSCORE', running, id))
  if at then return (at <= now or call('HEXISTS', leases, id) == 0) and at end
  at = call('ZSCORE', keyed, id)
  return at and tonumber(at) / 1000
end

return once(tonumber(ARGV[1]), function()
  local change, ids, waits, count = ARGV[2], {}, {}, 0
  local takes_dead = change == 'redrive' or change == 'purge'
  for i = 3, #ARGV, 2 do
    local id, wait = ARGV[i], tonumber(ARGV[i + 1])
    local at
    if takes_dead then at = call('ZSCORE', dead, id) else at = waits_until(id) end
    if at then count = count + 1 end
    if at and (change ~= 'run-now' or at >= now + wait + 1) then
      append(ids, id)
      append(waits, wait)
    end
  end

  local owners = rarely('HMGET', keys, ids)
  if change == 'run-now' then
    take_out(ids, owners)
    line_up(ids, owners, waits)
  elseif change == 'redrive' then
    each('ZREM', dead, ids)
    each('HDEL', letters, ids)
    line_up(ids, owners, waits)
  elseif change == 'cancel' then
    local untended = take_out(ids, owners)
    each('ZREM', live, ids)
    for _, hash in ipairs({ states, leases, losses }) do rarely('HDEL', hash, ids) end
    forget(ids)
    untended[''] = true
    tend(untended)
  else
    each('ZREM', dead, ids)
    forget(ids)
  end
  return count
end)
