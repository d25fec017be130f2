-- How many more jobs a claim looks at, if suspects are in its way.
local LOOK_PAST = 1000

-- Picks due jobs within `quota`, whose rules are in turn.rs. Returns their ids, the losses of those
-- that have any, and whether it left jobs that the worker has room for.
local function choose(quota)
  local chosen, counts, suspects, passed = {}, {}, quota.suspects, false
  for _, page in ipairs({ { 0, quota.jobs }, { quota.jobs, LOOK_PAST } }) do
    local due = redis.call('ZRANGE', live, '-inf', now, 'BYSCORE', 'LIMIT', page[1], page[2])
    local expired, stored = rarely('HMGET', leases, due), rarely('HMGET', losses, due)
    if #expired + #stored == 0 and not passed then return due, counts, false end
    for n, id in ipairs(due) do
      -- A damaged count is held to what the reply can carry, or it would fail the whole batch.
      local count = stored[n] and math.min(math.max(0, tonumber(stored[n]) or 0), 1000) or 0
      if expired[n] and quota.counts_losses then count = count + 1 end
      local suspect = count >= quota.suspect_at and count < quota.isolated_at
      local isolated = count >= quota.isolated_at and count < quota.condemned_at
      if isolated and not (quota.idle and #chosen == 0) then return chosen, counts, true end
      if suspect and suspects == 0 then
        passed = true
      else
        if suspect then suspects = suspects - 1 end
        if count > 0 then counts[id] = count end
        chosen[#chosen + 1] = id
        if isolated or #chosen == quota.jobs then return chosen, counts, false end
      end
    end
    if not passed then break end
  end
  return chosen, counts, passed
end

-- Reads the payloads of the first of `ids`, until they take `bytes`. One call for each would be
-- slow, and one for all might copy a gigabyte, so the calls grow while the payloads are small.
local function read_payloads(ids, bytes)
  local payloads, count, step = {}, 0, 1
  while count < #ids do
    local last = math.min(count + step, #ids)
    local read = redis.call('HMGET', jobs, unpack(ids, count + 1, last))
    for n = 1, #read do
      local payload = read[n]
      payloads[count + n] = payload
      if payload then bytes = bytes - #payload end
      if bytes <= 0 then return payloads end
    end
    count, step = last, math.min(8 * step, 64)
  end
  return payloads
end

-- Leases due jobs. Returns their ids and payloads, the index and count of each that has lost
-- leases, and whether it left jobs that the worker has room for and may not take.
local function claim(quota, token, lease_end)
  if quota.jobs == 0 then return {}, {}, {}, false end
  local ids, counts, blocked = choose(quota)
  local payloads = read_payloads(ids, quota.bytes)
  if #payloads < #ids then ids, blocked = { unpack(ids, 1, #payloads) }, false end

  local moved, leased, lost = {}, {}, {}
  for n = 1, #ids do
    local id = ids[n]
    moved[2 * n - 1], moved[2 * n] = lease_end, id
    leased[2 * n - 1], leased[2 * n] = id, token
    if counts[id] then
      append(lost, n - 1, counts[id])
      redis.call('HSET', losses, id, counts[id])
    end
  end
  each('ZADD', live, moved)
  each('HSET', leases, leased)
  return ids, payloads, lost, blocked
end

