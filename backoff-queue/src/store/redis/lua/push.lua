-- ARGV: the call's number; then id, payload, delay and state ('' for none) of each job.
-- Returns a digit for each job: 1 if it was added, 0 if its id was taken, 2 if by a dead letter.
return once(tonumber(ARGV[1]), function()
  local ids = {}
  for i = 2, #ARGV, 4 do append(ids, ARGV[i]) end
  local added, payloads, entries, resumed, times, earliest = {}, {}, {}, {}, {}, math.huge
  local taken, seen = each('HMGET', jobs, ids), {}
  for n, id in ipairs(ids) do
    if taken[n] or seen[id] then
      added[n] = redis.call('ZSCORE', dead, id) and '2' or '0'
    else
      local payload, delay, state = unpack(ARGV, 4 * n - 1, 4 * n + 1)
      if not times[delay] then
        times[delay] = tostring(now + delay)
        earliest = math.min(earliest, now + delay)
      end
      added[n], seen[id] = '1', true
      append(payloads, id, payload)
      append(entries, times[delay], id)
      if state ~= '' then append(resumed, id, state) end
    end
  end
  if not found then redis.call('SET', format, FORMAT) end
  each('HSET', jobs, payloads)
  each('HSET', states, resumed)
  schedule(entries, earliest)
  return table.concat(added)
end)
