-- As engine/change.rs. ARGV, from the fourth: run-now, redrive, cancel or purge; the bytes of payload that end the
-- call; then each job's id, the time until it is to be due, and when it was seen or else ''. No id comes twice.
-- Returns a digit for each of the first jobs: its index among the variants of `Fate`.
local CHANGED, GONE, RUNNING, MOVED, REPLACED = '0', '1', '2', '3', '4'
local change, room = ARGV[4], tonumber(ARGV[5])

-- The time heads the payload, and a hash can only give the whole.
local function was_pushed_after(id, seen_at)
  local stored = call('HGET', jobs, id) or ''
  room = room - #stored
  return (from_millis(stored:match('^@([%d.]+) ')) or 0) > seen_at
end

local function died_after(id, seen_at)
  return (tonumber((call('HGET', letters, id) or ''):match('^%d+')) or 0) > floor(seen_at / 1000)
end

return once(function()
  local asked, fates, chosen = {}, {}, new_list()
  for i = 6, #ARGV, 3 do append(asked, ARGV[i]) end
  local owners, dues = owners_of(asked), dues_of(asked)
  local lease_ends, deaths = rarely('ZMSCORE', running, asked), rarely('ZMSCORE', dead, asked)
  for n, id in ipairs(asked) do
    local due, seen_at = now + n - 1 + ARGV[3 * n + 4], tonumber(ARGV[3 * n + 5])
    fates[n] = not (dues[n] or lease_ends[n] or deaths[n]) and GONE
      or seen_at and was_pushed_after(id, seen_at) and REPLACED
      or lease_ends[n] and from_millis(lease_ends[n]) > horizon and RUNNING
      or not deaths[n] == (change == 'redrive' or change == 'purge') and MOVED
      or deaths[n] and seen_at and died_after(id, seen_at) and MOVED
      or CHANGED
    if fates[n] == CHANGED and (change ~= 'run-now' or dues[n] and dues[n] > due) then add(chosen, id, owners[n], due) end
    if room <= 0 then break end
  end

  local ids, headless = chosen[1], {}
  if change == 'run-now' then
    local is_held, free, held = take_out(ids, chosen[2]), new_list(), new_list()
    for n, id in ipairs(ids) do add(is_held[id] and held or free, id, chosen[2][n], chosen[3][n]) end
    line_up(unpack(free))
    hold_up(unpack(held))
  elseif change == 'redrive' then
    revive(unpack(chosen))
  else
    if change == 'cancel' then take_out(ids, chosen[2]) else each('ZREM', dead, ids) end
    for _, hash in ipairs({ states, leases, losses }) do rarely('HDEL', hash, ids) end
    leave(ids, headless)
    forget(ids)
    advance(headless)
  end
  give_turns()
  save_slots()

  local seen = {}
  for _, key in ipairs(change == 'cancel' and chosen[2] or {}) do
    if not seen[key] and (key == '' and call('EXISTS', live) == 0 or key ~= '' and not line_of(key, 0, 1)[1]) then
      call('ZREM', turns, key)
    end
    seen[key] = true
  end
  return table.concat(fates)
end)
