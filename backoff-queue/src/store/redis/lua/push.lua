-- ARGV: the call's number; whether any job has a key; then the jobs. Those in a row with the same
-- options are one run: the delay, the state, the key ('' for none), how many, and each id and payload.
-- Returns a digit for each job: 1 if it was added, 0 if its id was taken, 2 if by a dead letter.
if is_format_1 and ARGV[2] == '1' then return needs_upgrade() end

-- Whether an id that `jobs` has is free, because its job is done and has been kept for long enough.
local function has_expired(id)
  local kept_until = tonumber(call('ZSCORE', done, id))
  if not kept_until or kept_until > now then return false end
  call('ZREM', done, id)
  forget({ id })
  return true
end

return once(tonumber(ARGV[1]), function()
  local ids, count, run = {}, 0, 3
  while ARGV[run] do
    local length = tonumber(ARGV[run + 3])
    for n = 1, length do ids[count + n] = ARGV[run + 2 + 2 * n] end
    count, run = count + length, run + 4 + 2 * length
  end
  local taken, seen, arrivals = each('HMGET', jobs, ids), {}, {}
  if not found then call('SET', format, is_format_1 and '1' or FORMAT) end

  local header = is_format_1 and '' or '@' .. now .. ' '
  local added, owners, waits, payloads, resumed, named, place = {}, {}, {}, {}, {}, {}, 0
  count, run = 0, 3
  while ARGV[run] do
    local delay, state, key, length = tonumber(ARGV[run]), ARGV[run + 1], ARGV[run + 2], tonumber(ARGV[run + 3])
    for n = count + 1, count + length do
      local id = ids[n]
      if seen[id] or taken[n] and not has_expired(id) then
        arrivals[n] = call('ZSCORE', dead, id) and '2' or '0'
      else
        arrivals[n], seen[id], place = '1', true, place + 1
        added[place], waits[place] = id, delay
        payloads[2 * place - 1], payloads[2 * place] = id, header .. ARGV[run + 3 + 2 * (n - count)]
        if state ~= '' then append(resumed, id, state) end
        if key ~= '' then
          owners[place] = key
          append(named, id, key)
        end
      end
    end
    count, run = count + length, run + 4 + 2 * length
  end
  each('HSET', jobs, payloads)
  each('HSET', states, resumed)
  each('HSET', keys, named)
  line_up(added, owners, waits)
  return table.concat(arrivals)
end)
