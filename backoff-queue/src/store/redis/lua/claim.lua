-- A claim goes in rounds. Each visits the keys whose turns have come, takes an equal share from
-- each, and sends them to the back. Jobs with no key are the key '', which is in `turns` only while
-- it has due jobs and shares them with other keys. In a `plain` queue it is all there is.

-- The most suspects that a claim looks past, keys that it visits in vain, and leases that it ends.
local MOST = 1000

-- Puts back in line the keyed jobs whose leases have ended. Their tokens stay, as in `live`.
local function reap()
  local ids = redis.call('ZRANGE', running, '-inf', now, 'BYSCORE', 'LIMIT', 0, MOST)
  local owners, changes = each('HMGET', keys, ids), {}
  for _, key in ipairs(owners) do
    if key then changes[key] = (changes[key] or 0) - 1 end
  end
  each('ZREM', running, ids)
  count_slots(changes)
  line_up(ids, owners, {})
end

-- Gives turns to the keys that are below this worker's limit.
local function revive(per_key)
  local names, times = redis.call('ZRANGE', full, '-inf', '(' .. per_key, 'BYSCORE', 'LIMIT', 0, MOST), {}
  for _, key in ipairs(names) do times[key] = stamp() end
  each('ZREM', full, names)
  give_turns(times)
end

-- When a job with no key can next be claimed, in milliseconds.
local function next_unkeyed(plain)
  local first = first_score(live)
  local breaker = first and not plain and redis.call('HGET', breakers, '')
  return breaker and math.max(first, next_probe('', read_breaker(breaker)) or 0) or first
end

-- Lists what `names` offer. Each gets a visit in `visits`: how many jobs it `listed`, and when it
-- is `next_due` after those, or how many of its slots are `filled` if that is all of them.
local function visit_keys(names, visits, quota, plain)
  local round, share = new_round(), math.max(1, math.floor(quota.jobs / #names))
  local pauses, filled, stored = {}, {}, {}
  if not plain then
    pauses, filled = rarely('SMISMEMBER', paused, names), rarely('HMGET', slots, names)
    stored = rarely('HMGET', breakers, names)
  end
  for n, key in ipairs(names) do
    local count, before = tonumber(filled[n] or 0) or 0, #round.ids
    local wants = key == '' and share or math.min(share, quota.per_key - count)
    local passed = visits[key] and visits[key].passed or 0
    local visit = { wants = wants, passed = passed, listed = 0, next_due = false }
    local breaker = stored[n] and read_breaker(stored[n])
    local probe_at = breaker and next_probe(key, breaker)
    if pauses[n] == 1 then
      visit.passed = 0
    elseif wants <= 0 then
      visit.filled, visit.passed = count, 0
    elseif not probe_at then
      -- Pages double while suspects are in the way.
      visit.next_due = add_due(round, key, passed, wants + passed)
    elseif probe_at > now then
      visit.next_due = probe_at * 1000
    elseif passed == 0 then
      visit.next_due, visit.breaker = add_probe(round, key, quota.probe_choice), breaker
    end
    visit.listed, visits[key] = #round.ids - before, visit
  end
  return round
end

-- Leases the first `count` jobs of `round`, and adds them to `haul`.
local function lease(round, count, losses_of, visits, haul)
  local ids, owners, entries, before = round.ids, round.owners, round.entries, #haul.ids
  local leased, unkeyed, with_keys, left, unlined, changes = {}, {}, {}, {}, {}, {}
  for n = 1, count do
    local id, key = ids[n], owners[n]
    local visit = visits[key]
    haul.ids[before + n], visit.taken = id, (visit.taken or 0) + 1
    leased[2 * n - 1], leased[2 * n] = id, haul.token
    if key == '' then
      append(unkeyed, haul.lease_end, id)
    else
      local place = #left + 1
      with_keys[2 * place - 1], with_keys[2 * place] = haul.lease_end, id
      left[place], unlined[place], changes[key] = id, entries[n], visit.taken
      append(haul.keys, before + n - 1, key)
    end
    if losses_of[id] then
      append(haul.lost, before + n - 1, losses_of[id])
      redis.call('HSET', losses, id, losses_of[id])
    end
    if visit.breaker then
      append(haul.probes, before + n - 1, visit.breaker.state)
      visit.breaker.probed_at, visit.breaker.probe = now, id
      write_open(key, visit.breaker)
    end
  end
  each('HSET', leases, leased)
  each('ZADD', live, unkeyed)
  each('ZREM', keyed, left)
  each('ZREM', lines, unlined)
  each('ZADD', running, with_keys)
  count_slots(changes)
end

-- Gives each key that was visited its next turn. One that the round did not reach keeps its place,
-- and one that has only suspects left is `set_aside` until the claim is over.
local function reschedule(names, visits, set_aside)
  local later, gone, parked = {}, {}, {}
  for _, key in ipairs(names) do
    local visit = visits[key]
    local at = visit.listed > (visit.taken or 0) and 0 or visit.next_due
    if visit.passed > 0 and (not at or at > horizon()) then set_aside[key], at = stamp(), nil end
    if key == '' and at and at > horizon() then at = nil end
    if visit.filled then append(parked, visit.filled, key) end
    if not at then
      gone[#gone + 1] = key
    elseif visit.taken or visit.listed == 0 or visit.passed > 0 then
      append(later, digits(math.max(at, stamp())), key)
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
    if first and first < now + 1 then redis.call('ZADD', turns, 'NX', math.floor(first * 1000), '') end
  end

  local names, visits, set_aside, in_vain, is_stopped = { '' }, {}, {}, 0, false
  while quota.jobs > 0 and quota.looked_past <= MOST and in_vain < MOST do
    if not plain then
      names = redis.call('ZRANGE', turns, '-inf', digits(horizon()), 'BYSCORE', 'LIMIT', 0, quota.jobs)
      if #names == 0 then break end
    end
    local chosen, losses_of
    chosen, losses_of, is_stopped = choose(visit_keys(names, visits, quota, plain), visits, quota)
    local count = read_payloads(chosen.ids, quota, haul.payloads)
    lease(chosen, count, losses_of, visits, haul)
    if not plain then
      reschedule(names, visits, set_aside)
      in_vain = in_vain + math.max(0, #names - count)
    elseif not visits[''].next_due then
      break
    end
  end

  if not plain then
    give_turns(set_aside)
    if redis.call('ZCARD', turns) == 1 then redis.call('ZREM', turns, '') end
  end
  return is_stopped or quota.looked_past > 0 and quota.jobs > 0
end

