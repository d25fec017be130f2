-- As engine/push.rs. ARGV, from the fourth: the jobs. Those in a row with the same options are one run: the delay,
-- the state, the key, the value that they are ordered by ('' for none of each), how many, and each id and payload.
-- Returns a digit for each job, up to the first clash: its index among the variants of `Arrival`.
local ADDED, DUPLICATE, REVIVED, CLASH = '0', '1', '2', '3'

-- Puts jobs in line, or at the ends of their sequences. `values` and `places` have those of the jobs with an order.
local function append_jobs(list, values, places)
  if not next(values) then return line_up(unpack(list)) end
  local free, held, lasts, fields, entries = new_list(), new_list(), {}, {}, {}
  for n, id in ipairs(list[1]) do
    local value, last = values[n], nil
    if value then
      last = lasts[value] or select(2, end_of(value, true))
      lasts[value] = last and max(math.abs(last) + 1, places[n]) or places[n]
      append(fields, id, digits(lasts[value]) .. ' ' .. value)
      append(entries, '0', entry_of(value, lasts[value], id))
    end
    add(last and held or free, id, list[2][n], list[3][n])
  end
  each('HSET', orders, fields)
  each('ZADD', sequences, entries)
  line_up(unpack(free))
  hold_up(unpack(held))
end

-- What becomes of a push under an id that is stored.
local function arrive(id, key)
  local kept_until = from_millis(call('ZMSCORE', done, id)[1])
  if kept_until and kept_until <= horizon then
    call('ZREM', done, id)
    forget({ id })
    return ADDED
  end
  if (call('HGET', keys, id) or '') ~= key then return CLASH end
  return call('ZMSCORE', dead, id)[1] and REVIVED or DUPLICATE
end

return once(function()
  local ids, count, run = {}, 0, 4
  while ARGV[run] do
    local length = tonumber(ARGV[run + 4])
    for n = 1, length do ids[count + n] = ARGV[run + 3 + 2 * n] end
    count, run = count + length, run + 5 + 2 * length
  end
  local taken, seen, arrivals = each('HMGET', jobs, ids), {}, {}
  if not found then call('SET', format, FORMAT) end

  local header = format_text('@%d.%03d ', floor(now / 1000), now % 1000)
  local added, revived, values, places, headless, payloads, resumed, named = new_list(), new_list(), {}, {}, {}, {}, {}, {}
  local new_ids, owners, dues, stored, place, arrival = added[1], added[2], added[3], 0, 0, nil
  count, run = 0, 4
  while ARGV[run] and arrival ~= CLASH do
    local delay, state, key, value = tonumber(ARGV[run]), unpack(ARGV, run + 1, run + 3)
    local length = tonumber(ARGV[run + 4])
    for n = count + 1, count + length do
      local id, stamp = ids[n], now + n - 1
      arrival = seen[id] and (seen[id] == key and DUPLICATE or CLASH) or taken[n] and arrive(id, key) or ADDED
      arrivals[n] = arrival
      if arrival == CLASH then break end
      if arrival ~= DUPLICATE then
        seen[id], stored = key, stored + 2
        payloads[stored - 1], payloads[stored] = id, header .. ARGV[run + 4 + 2 * (n - count)]
        if state ~= '' then append(resumed, id, state) end
        if key ~= '' then append(named, id, key) end
        if arrival == REVIVED and (value == '' or value == select(2, read_order(call('HGET', orders, id) or ''))) then
          add(revived, id, key, stamp + delay)
        else
          if arrival == REVIVED then
            leave({ id }, headless)
            call('ZREM', dead, id)
            call('HDEL', letters, id)
          end
          place = place + 1
          new_ids[place], owners[place], dues[place] = id, key, stamp + delay
          if value ~= '' then values[place], places[place] = value, stamp end
        end
      end
    end
    count, run = count + length, run + 5 + 2 * length
  end
  each('HSET', jobs, payloads)
  each('HSET', states, resumed)
  each('HSET', keys, named)
  revive(unpack(revived))
  advance(headless)
  append_jobs(added, values, places)
  give_turns()
  return table.concat(arrivals)
end)
