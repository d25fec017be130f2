-- Which jobs one round of a claim takes. A `round` lists the jobs on offer, key after key, as `ids`,
-- `owners` (here '' for no key) and, for those with keys, their `entries` in `lines`.

local function new_round()
  return { ids = {}, owners = {}, entries = {}, length = 0 }
end

local function add(round, id, key, entry)
  local place = round.length + 1
  round.ids[place], round.owners[place], round.entries[place], round.length = id, key, entry, place
end

-- Adds up to `count` of a key's due jobs, after the first `skip`. Returns when the one after them
-- is due, if there is one; with no key, only 0 if it may be due now.
local function add_due(round, key, skip, count)
  local ids, owners, entries, length = round.ids, round.owners, round.entries, round.length
  if key == '' then
    local due = call('ZRANGE', live, '-inf', '(' .. now + 1, 'BYSCORE', 'LIMIT', skip, count)
    for n = 1, #due do ids[length + n], owners[length + n] = due[n], key end
    round.length = length + #due
    return #due == count and 0 or nil
  end
  local line, last, next_due = line_of(key, skip, count + 1), horizon(), nil
  local listed = #line
  -- From the back, since all that are before a due job are due.
  while listed > 0 and not (next_due and next_due <= last) do
    local due = due_in(line[listed], key)
    if listed <= count and due <= last then break end
    listed, next_due = listed - 1, due
  end
  for n = 1, listed do
    local entry = line[n]
    ids[length + n], owners[length + n], entries[length + n] = id_in(entry, key), key, entry
  end
  round.length = length + listed
  return next_due
end

local function add_newest_due(round, key, count)
  if key == '' then
    local due = call('ZRANGE', live, '(' .. now + 1, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, count)
    for _, id in ipairs(due) do add(round, id, key) end
  else
    local first, last = '[' .. key .. '\0', '(' .. key .. '\0' .. digits(horizon() + 1)
    local due = call('ZRANGE', lines, last, first, 'BYLEX', 'REV', 'LIMIT', 0, count)
    for _, entry in ipairs(due) do add(round, id_in(entry, key), key, entry) end
  end
end

local function count_due(key)
  if key == '' then return call('ZCOUNT', live, '-inf', '(' .. now + 1) end
  return call('ZLEXCOUNT', lines, '[' .. key .. '\0', '(' .. key .. '\0' .. digits(horizon() + 1))
end

-- Adds the job to probe with, by the rule at `PROBE_CHOICE` in turn.rs. Returns as `add_due` does.
local function add_probe(round, key, choice, reach)
  local due = new_round()
  local next_due = add_due(due, key, 0, 1)
  if #due.ids == 0 then return next_due end
  if now % 2 == 0 then add_newest_due(due, key, choice) end
  add_due(due, key, math.floor(now / 2) % math.min(count_due(key), reach), choice)
  if now % 2 == 1 then add_newest_due(due, key, choice) end
  local stored, best = each('HMGET', states, due.ids), 1
  for n = #stored, 2, -1 do
    if not stored[n] then best = n end
  end
  add(round, due.ids[best], key, due.entries[best])
  return 0
end

-- Reads the payloads of the first of `ids`, until they take `quota.bytes`. One call for each would be
-- slow, and one for all might copy a gigabyte, so the calls grow while the payloads are small.
local function read_payloads(ids, quota, payloads)
  local before, count, step, bytes = #payloads, 0, 1, quota.bytes
  while count < #ids do
    local last = math.min(count + step, #ids)
    local read = call('HMGET', jobs, unpack(ids, count + 1, last))
    for n = 1, #read do
      local payload = read[n]
      payloads[before + count + n] = payload
      if payload then bytes = bytes - #payload end
      if bytes <= 0 then
        quota.jobs = 0
        return count + n
      end
    end
    count, step = last, math.min(8 * step, 64)
  end
  quota.bytes = bytes
  return count
end

-- Picks from `round` within `quota`, whose rules are in turn.rs, and uses that up. `visits[key]`
-- says how many of a key's jobs it `wants`, and counts the suspects `passed`. Returns the round of
-- the picked, the losses of those that have any, and whether an isolated job stopped it.
local function choose(round, visits, quota)
  local expired, stored = rarely('HMGET', leases, round.ids), rarely('HMGET', losses, round.ids)
  if #stored == 0 and quota.looked_past == 0 then
    local is_trusted = true
    for n = 1, #expired do is_trusted = is_trusted and not expired[n] end
    if is_trusted then
      quota.jobs, quota.idle = quota.jobs - #round.ids, quota.idle and #round.ids == 0
      return round, {}, false
    end
  end

  local chosen, counts = new_round(), {}
  for n, id in ipairs(round.ids) do
    local visit = visits[round.owners[n]]
    -- A damaged count is held to what the reply can carry, or it would fail the whole batch.
    local count = stored[n] and math.min(math.max(0, tonumber(stored[n]) or 0), 1000) or 0
    if expired[n] and quota.counts_losses then count = count + 1 end
    local suspect = count >= quota.suspect_at and count < quota.isolated_at
    local isolated = count >= quota.isolated_at and count < quota.condemned_at
    if quota.jobs == 0 then
      break
    elseif visit.wants == 0 then
      -- It was listed in case those before it were suspects.
    elseif isolated and not quota.idle then
      quota.jobs = 0
      return chosen, counts, true
    elseif suspect and quota.suspects == 0 then
      visit.passed, quota.looked_past = visit.passed + 1, quota.looked_past + 1
    else
      if suspect then quota.suspects = quota.suspects - 1 end
      if count > 0 then counts[id] = count end
      add(chosen, id, round.owners[n], round.entries[n])
      visit.wants, quota.jobs, quota.idle = visit.wants - 1, isolated and 0 or quota.jobs - 1, false
    end
  end
  return chosen, counts, false
end

