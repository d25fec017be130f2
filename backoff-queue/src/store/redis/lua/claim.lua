-- A claim goes in rounds. Each visits the keys whose turns have come, takes an equal share from
-- each, and sends them to the back. Jobs with no key are the key '', which is in `turns` only while
-- it has due jobs and shares them with other keys. In a `plain` queue it is all there is.

-- The most suspects that a claim looks past, keys that it visits in vain, and leases that it ends.
local MOST = 1000

-- Puts back in line the keyed jobs whose leases have ended, as due since then. Their tokens stay,
-- as in `live`.
local function reap()
  local ended, ids, waits = call('ZRANGE', running, '-inf', now, 'BYSCORE', 'LIMIT', 0, MOST, 'WITHSCORES'), {}, {}
  for n = 1, #ended / 2 do ids[n], waits[n] = ended[2 * n - 1], math.max(0, tonumber(ended[2 * n])) - now end
  local owners, names = each('HMGET', keys, ids), {}
  for _, key in ipairs(owners) do
    if key then append(names, key) end
  end
  each('ZREM', running, ids)
  count_slots(names, -1)
  line_up(ids, owners, waits)
end

-- Gives turns to the keys that are below this worker's limit.
local function revive(per_key)
  local names, times = call('ZRANGE', full, '-inf', '(' .. per_key, 'BYSCORE', 'LIMIT', 0, MOST), {}
  for _, key in ipairs(names) do times[key] = stamp() end
  each('ZREM', full, names)
  give_turns(times)
end

-- When a job with no key can next be claimed, in milliseconds.
local function next_unkeyed(plain)
  local first = first_score(live)
  local breaker = first and not plain and call('HGET', breakers, '')
  return breaker and math.max(first, next_probe('', read_breaker(breaker)) or 0) or first
end

-- Lists what `names` offer. Each gets a visit in `visits`, which says how many of its slots are
-- `filled`, how many jobs it `listed`, and when it is `next_due` after those.
local function visit_keys(names, visits, quota, plain)
  local round, share = new_round(), math.max(1, math.floor(quota.jobs / #names))
  local pauses, counts, stored = {}, {}, {}
  if not plain then
    pauses, counts = rarely('SMISMEMBER', paused, names), rarely('HMGET', slots, names)
    stored = rarely('HMGET', breakers, names)
  end
  for n = 1, #names do
    local key, before = names[n], round.length
    local filled, passed = counts[n] and tonumber(counts[n]) or 0, visits[key] and visits[key].passed or 0
    local wants = (key == '' or filled + share <= quota.per_key) and share or quota.per_key - filled
    local breaker = stored[n] and read_breaker(stored[n])
    local probe_at, next_due, probed = breaker and next_probe(key, breaker), false, false
    if pauses[n] == 1 or wants <= 0 then
      passed = 0
    elseif not probe_at then
      -- Pages double while suspects are in the way.
      next_due = add_due(round, key, passed, wants + passed)
    elseif probe_at > now then
      next_due = probe_at * 1000
    elseif passed == 0 then
      next_due, probed = add_probe(round, key, quota.probe_choice, quota.probe_reach), breaker
    end
    visits[key] = {
      filled = filled, is_full = wants <= 0, wants = wants, probed = probed,
      listed = round.length - before, passed = passed, taken = 0, next_due = next_due,
    }
  end
  return round
end

-- Adds pairs of time and id to `running`, and makes a new one a real table.
local function add_running(entries)
  local is_new = #entries > 32 and call('EXISTS', running) == 0
  if is_new then call('ZADD', running, 0, '\0' .. PADDING) end
  each('ZADD', running, entries)
  if is_new then call('ZREM', running, '\0' .. PADDING) end
end

-- Moves the first `count` jobs of `round` from their lines to the ends of their leases, and counts
-- them in `visits`. Adds their keys and probes to `haul`.
local function move_in_turns(round, count, visits, haul)
  local ids, owners, entries, lease_end, before = round.ids, round.owners, round.entries, haul.lease_end, #haul.keys
  local unkeyed, with_keys, with, left, unlined, filled = {}, {}, 0, {}, {}, {}
  for n = 1, count do
    local id, key = ids[n], owners[n]
    local visit = visits[key]
    haul.keys[before + n], visit.taken = key, visit.taken + 1
    if key == '' then
      append(unkeyed, lease_end, id)
    else
      with = with + 1
      with_keys[2 * with - 1], with_keys[2 * with], left[with], unlined[with] = lease_end, id, id, entries[n]
      if n == count or owners[n + 1] ~= key then append(filled, key, padded[visit.filled + visit.taken]) end
    end
    if visit.probed then
      append(haul.probes, before + n - 1, visit.probed.state)
      visit.probed.probed_at, visit.probed.probe = now, id
      write_open(key, visit.probed)
    end
  end
  each('ZADD', live, unkeyed)
  each('ZREM', keyed, left)
  each('ZREM', lines, unlined)
  each('HSET', slots, filled)
  add_running(with_keys)
end

-- Adds to `lateness` for how many milliseconds each of the first `count` jobs of `round` has been due.
local function note_lateness(round, count, lateness)
  local scores = rarely('ZMSCORE', live, { unpack(round.ids, 1, count) })
  for n = 1, count do
    local due = tonumber(scores[n]) or due_in(round.entries[n], round.owners[n]) / 1000
    lateness[#lateness + 1] = math.min(now - math.floor(due), now)
  end
end

-- Leases the first `count` of `ids`, and adds them to `haul`. In a plain queue it moves them too.
local function lease(ids, count, losses_of, haul, plain)
  local all, before, token, entries = haul.ids, #haul.ids, haul.token, {}
  for n = 1, count do
    local id = ids[n]
    all[before + n], entries[2 * n - 1], entries[2 * n] = id, id, token
    if losses_of[id] then
      append(haul.lost, before + n - 1, losses_of[id])
      call('HSET', losses, id, losses_of[id])
    end
  end
  -- A job that still has a token has lost its lease.
  if count > 0 then haul.lost_leases = haul.lost_leases + count - call('HSET', leases, unpack(entries)) end
  if plain then
    local lease_end = haul.lease_end
    for n = 1, count do entries[2 * n - 1], entries[2 * n] = lease_end, ids[n] end
    each('ZADD', live, entries)
  end
end

-- Gives each key that was visited its next turn. One that the round did not reach keeps its place,
-- and one that has only suspects left is `set_aside` until the claim is over.
local function reschedule(names, visits, set_aside)
  local later, count, gone, parked, last = {}, 0, {}, {}, horizon()
  for n = 1, #names do
    local key = names[n]
    local visit = visits[key]
    local at = visit.listed > visit.taken and 0 or visit.next_due
    local is_due = at and at <= last
    if visit.is_full then append(parked, visit.filled, key) end
    if visit.passed > 0 and not is_due then set_aside[key], at = stamp(), nil end
    if not at or key == '' and not is_due then
      append(gone, key)
    elseif visit.taken > 0 or visit.passed > 0 or visit.listed == 0 then
      count = count + 2
      later[count - 1], later[count] = digits(is_due and stamp() or at), key
    end
  end
  each('ZADD', turns, later)
  each('ZREM', turns, gone)
  each('ZADD', full, parked)
end

-- Leases due jobs to `haul`. Returns whether it left jobs that the worker has room for and may not take.
local function claim(quota, haul, plain)
  if not plain then
    reap()
    revive(quota.per_key)
    local first = next_unkeyed(plain)
    if first and first < now + 1 then call('ZADD', turns, 'NX', math.floor(first * 1000), '') end
  end

  local names, visits, set_aside, in_vain, is_stopped = { '' }, {}, {}, 0, false
  local most_keys = quota.first_round
  while quota.jobs > 0 and quota.looked_past <= MOST and in_vain < MOST do
    if not plain then
      names = call('ZRANGE', turns, '-inf', digits(horizon()), 'BYSCORE', 'LIMIT', 0, most_keys)
      if #names == 0 then break end
    end
    local chosen, losses_of
    chosen, losses_of, is_stopped = choose(visit_keys(names, visits, quota, plain), visits, quota)
    local count = read_payloads(chosen.ids, quota, haul.payloads)
    if quota.tells_lateness then note_lateness(chosen, count, haul.lateness) end
    lease(chosen.ids, count, losses_of, haul, plain)
    if not plain then
      move_in_turns(chosen, count, visits, haul)
      reschedule(names, visits, set_aside)
      in_vain, most_keys = in_vain + math.max(0, #names - count), quota.jobs
    elseif not visits[''].next_due then
      break
    end
  end

  if not plain then
    give_turns(set_aside)
    if call('ZCARD', turns) == 1 then call('ZREM', turns, '') end
  end
  return is_stopped or quota.looked_past > 0 and quota.jobs > 0
end

