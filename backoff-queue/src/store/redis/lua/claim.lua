-- As engine/claim.rs. A *visit* has the `ids` of the due jobs that its `key` offers, with their `entries` in
-- `lines` if they have any, and when the job after them is `next_due`.
local PROBE_CHOICE, PROBE_REACH, NO_MEMORY = 100, 10000, {}
local last_due = as_millis(horizon)

local function list_due(visit, skip, count)
  local key = visit.key
  if key == '' then
    local ids = call('ZRANGE', live, '-inf', last_due, 'BYSCORE', 'LIMIT', as_text[skip], as_text[count + 1])
    local after = as_text[skip + #ids]
    visit.next_due = #ids > count and 0 or from_millis(call('ZRANGE', live, after, after, 'WITHSCORES')[2])
    visit.ids, ids[count + 1] = ids, nil
    return
  end
  local entries, ids, next_due = line_of(key, skip, count + 1), {}, nil
  local listed = #entries
  -- From the back, since all that are before a due job are due.
  while listed > 0 and not (next_due and next_due <= horizon) do
    local due = due_in(entries[listed], key)
    if listed <= count and due <= horizon then break end
    listed, next_due = listed - 1, due
  end
  for n = 1, listed do ids[n] = id_in(entries[n], key) end
  visit.ids, visit.entries, visit.next_due = ids, entries, next_due
end

-- The id and the entry of a job to probe with, by the rule at `PROBE_CHOICE` in engine/mod.rs.
local function untried_job(key)
  local newest, anywhere, count = { ids = {} }, { key = key }, nil
  if key == '' then
    count = call('ZCOUNT', live, '-inf', last_due)
    newest.ids = call('ZRANGE', live, last_due, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, PROBE_CHOICE)
  else
    local first, last = '[' .. key .. '\0', '(' .. key .. '\0' .. digits(horizon + 1)
    count = call('ZLEXCOUNT', lines, first, last)
    newest.entries = call('ZRANGE', lines, last, first, 'BYLEX', 'REV', 'LIMIT', 0, PROBE_CHOICE)
    for n, entry in ipairs(newest.entries) do newest.ids[n] = id_in(entry, key) end
  end
  local millis = floor(now / 1000)
  list_due(anywhere, floor(millis / 2) % min(count, PROBE_REACH), PROBE_CHOICE)
  for _, part in ipairs(millis % 2 == 0 and { newest, anywhere } or { anywhere, newest }) do
    for n, state in ipairs(each('HMGET', states, part.ids)) do
      if not state then return part.ids[n], part.entries and part.entries[n] end
    end
  end
end

local function offer_probe(visit)
  list_due(visit, 0, 1)
  if not visit.ids[1] then return end
  local id, entry = untried_job(visit.key)
  if id then
    visit.ids, visit.entries, visit.next_due = { id }, entry and { entry }, 0
  elseif visit.if_tried > horizon and call('HGET', states, visit.ids[1]) then
    visit.ids, visit.next_due = {}, visit.if_tried
  else
    visit.next_due = 0
  end
end

local function visit_keys(names, claim)
  local visits, limited, limits, share = {}, {}, claim.limits, max(1, floor(claim.jobs / #names))
  if not claim.plain then load_memories(names) end
  for n = 1, #names do
    local key = names[n]
    if counts_running(key, known_memories[key] or NO_MEMORY, limits) then limited[#limited + 1] = key end
  end
  load_slots(limited)
  for n = 1, #names do
    local key = names[n]
    local passed = claim.passed[key] or 0
    local visit = {
      key = key, memory = known_memories[key] or NO_MEMORY, running = stored_slots[key] and running_of(key) or 0,
      wants = false, ids = NO_MEMORY, entries = false, next_due = false, taken = 0,
    }
    admit(visit, limits, share)
    if visit.if_tried then
      if passed == 0 then offer_probe(visit) end
    elseif visit.wants then
      -- It doubles while suspects are in the way.
      list_due(visit, passed, visit.wants + passed)
    end
    visits[n] = visit
  end
  return visits
end

-- Moves the jobs that are `taken` to the front of what a visit offers, and uses up the quota.
local function choose(visit, claim)
  local ids, entries, taken = visit.ids, visit.entries, 0
  if not claim.has_losses then
    visit.taken = min(#ids, claim.jobs)
    claim.jobs, claim.idle = claim.jobs - visit.taken, claim.idle and visit.taken == 0
    return
  end
  for n, stored in ipairs(each('HMGET', losses, ids)) do
    local count = read_losses(stored)
    local suspect = count >= claim.suspect_at and count < claim.isolated_at
    local isolated = count >= claim.isolated_at and count < claim.condemned_at
    if claim.jobs == 0 or taken == visit.wants then
      break
    elseif suspect and claim.suspects == 0 then
      claim.passed[visit.key], claim.looked_past = (claim.passed[visit.key] or 0) + 1, claim.looked_past + 1
    elseif isolated and not claim.idle then
      claim.is_at_isolated, claim.jobs = true, 0
    else
      if suspect then claim.suspects = claim.suspects - 1 end
      claim.jobs, claim.idle, claim.losses_of[ids[n]] = isolated and 0 or claim.jobs - 1, false, count
      taken = taken + 1
      ids[taken] = ids[n]
      if entries then entries[taken] = entries[n] end
    end
  end
  visit.taken = taken
end

-- Reads the payloads of the first of `ids`, until they take the claim's bytes. One call for each would be
-- slow, and one for all might copy a gigabyte, so the calls grow while the payloads are small.
local function read_payloads(ids, claim, payloads)
  local before, count, step, bytes = #payloads, 0, 1, claim.bytes
  while count < #ids do
    local last = min(count + step, #ids)
    local read = call('HMGET', jobs, unpack(ids, count + 1, last))
    for n = 1, #read do
      local payload = read[n]
      payloads[before + count + n] = payload
      if payload then bytes = bytes - #payload end
      if bytes <= 0 then
        claim.jobs = 0
        return count + n
      end
    end
    count, step = last, min(8 * step, 64)
  end
  claim.bytes = bytes
  return count
end

-- Adds to `haul` what the worker is told of a visit's jobs, beside their ids and payloads.
local function describe(visit, first, claim, haul)
  local memory, taken = visit.memory, visit.taken
  if next(memory) then
    local stopped = (memory.paused_for or 0) + (queue_pause.paused_for or 0)
    local crowd = memory.spacing and not visit.if_tried and visit.running + 1 or 0
    append(haul.notes, { first, taken, memory.state or '', visit.if_tried and 1 or 0, crowd, stopped })
  end
  for n = 1, claim.has_losses and taken or 0 do append(haul.lost, first + n - 1, claim.losses_of[visit.ids[n]]) end
  if claim.tells_lateness then
    local scores = not visit.entries and each('ZMSCORE', live, { unpack(visit.ids, 1, taken) })
    for n = 1, taken do
      append(haul.lateness, min(now - (scores and from_millis(scores[n]) or due_in(visit.entries[n], visit.key)), now))
    end
  end
end

-- Leases the chosen jobs to `haul`, as far as their payloads fit, and counts them.
local function lease(visits, claim, haul)
  local ids, count = {}, 0
  for v = 1, #visits do
    local offered = visits[v].ids
    for n = 1, visits[v].taken do ids[count + n] = offered[n] end
    count = count + visits[v].taken
  end
  local fitting, all, owners, before = read_payloads(ids, claim, haul.payloads), haul.ids, haul.keys, #haul.ids
  local tokens, ends, with_keys, entries, with, token, lease_end = {}, {}, {}, {}, 0, haul.token, haul.lease_end
  count = 0
  for v = 1, #visits do
    local visit = visits[v]
    local key, offered, listed, taken = visit.key, visit.ids, visit.entries, min(visit.taken, fitting - count)
    visit.taken = taken
    if taken > 0 then
      describe(visit, before + count, claim, haul)
      for n = 1, taken do
        local id, at = offered[n], count + n
        all[before + at], owners[before + at] = id, key
        tokens[2 * at - 1], tokens[2 * at], ends[2 * at - 1], ends[2 * at] = id, token, lease_end, id
        if listed then with_keys[with + n], entries[with + n] = id, listed[n] end
      end
      if listed then
        with = with + taken
      elseif claim.passed[key] or visit.if_tried then
        call('ZREM', live, unpack(offered, 1, taken))
      else
        call('ZREMRANGEBYRANK', live, '0', as_text[taken - 1])
      end
      count, slot_changes[key] = count + taken, (slot_changes[key] or 0) + taken
      note_taken(visit, claim.limits, taken)
    end
  end
  each('ZREM', keyed, with_keys)
  each('ZREM', lines, entries)
  each('HSET', leases, tokens)
  add_running(ends)
  return count
end

-- Gives each key its next turn, which is `back` if it has more due jobs. Adds to `set_aside` those that have
-- only suspects left.
local function reschedule(visits, back, claim, set_aside)
  local later, gone, parked, put_off = {}, {}, {}, {}
  for v = 1, #visits do
    local visit = visits[v]
    local key, at = visit.key, #visit.ids > visit.taken and 0 or visit.next_due
    local is_due = at and at <= horizon
    if not visit.wants then
      at = visit.held_until
      if visit.filled then append(parked, visit.filled, key) end
      if visit.spaced_by then append(put_off, visit.spaced_by, key) end
    elseif claim.passed[key] and not is_due then
      at = nil
      append(set_aside, key)
    end
    if not at then
      append(gone, key)
    elseif not is_due then
      append(later, digits(at), key)
    elseif back and (visit.taken > 0 or claim.passed[key]) then
      append(later, back, key)
    end
  end
  each('ZADD', turns, later)
  each('ZREM', turns, gone)
  each('ZADD', full, parked)
  each('ZADD', spaced, put_off)
end

-- Gives turns to the keys that were put off under tighter limits than this worker's.
local function recall_keys(limits)
  for index, range in pairs({
    [full] = { '-inf', '(' .. min(limits.per_key, limits.at_once) }, [spaced] = { '(' .. digits(limits.spacing), '+inf' },
  }) do
    local names = call('ZRANGE', index, range[1], range[2], 'BYSCORE', 'LIMIT', '0', as_text[BATCH])
    for _, key in ipairs(names) do offer(key, now) end
    each('ZREM', index, names)
  end
  give_turns()
end

-- Leases due jobs to `haul`. Returns whether it left jobs that the worker has room for and may not take.
local function make_claim(claim, haul)
  if not claim.plain then recall_keys(claim.limits) end
  claim.has_losses = call('EXISTS', losses) == 1
  local most_keys, in_vain, set_aside, back = claim.first_round, 0, {}, now
  while claim.jobs > 0 and claim.looked_past <= BATCH and in_vain < BATCH do
    local names = call('ZRANGE', turns, '-inf', digits(horizon), 'BYSCORE', 'LIMIT', '0', as_text[max(most_keys, 2)])
    if #names == 0 then break end
    back = min(back + 1, horizon)
    local is_alone = #names == 1
    names[most_keys + 1] = nil
    local visits = visit_keys(names, claim)
    for v = 1, #visits do choose(visits[v], claim) end
    in_vain = in_vain + max(0, #visits - lease(visits, claim, haul))
    reschedule(visits, not is_alone and digits(back), claim, set_aside)
    most_keys = claim.jobs
  end
  for _, key in ipairs(set_aside) do call('ZADD', turns, 'LT', digits(back), key) end
  return claim.is_at_isolated or claim.looked_past > 0 and claim.jobs > 0
end

