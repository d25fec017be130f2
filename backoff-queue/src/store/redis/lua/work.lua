-- ARGV: this turn's number, the last turn whose reply arrived, the token, the lease, the most jobs
-- to claim, 1 if the worker is idle, and the range of losses that makes a suspect; then id, token
-- and action of each lease. An action is a letter and its arguments:
--   e (extend)   d (done)   h (hand back)   rWAIT STATE (retry)   bATTEMPTS REASON ERROR (bury)

-- Redis keeps a small hash of short values as a list, in which a batch takes quadratic time.
-- Padding each token past `hash-max-listpack-value` makes the leases a real hash table.
local padded = setmetatable({}, {
  __index = function(cache, token)
    cache[token] = token .. string.rep(' ', 64)
    return cache[token]
  end,
})

local number, answered, token = tonumber(ARGV[1]), tonumber(ARGV[2]), padded[ARGV[3]]
local lease_end, limit, idle = tostring(now + ARGV[4]), tonumber(ARGV[5]), ARGV[6] == '1'
local suspect_from, suspect_until = tonumber(ARGV[7]), tonumber(ARGV[8])

local entries, earliest, unleased, removed = {}, math.huge, {}, {}
local function make_visible(id, at)
  append(entries, at, id)
  append(unleased, id)
  earliest = math.min(earliest, at)
end

local last, last_token, last_claimed = read_receipt()
if number <= last then
  return redis.error_reply('BACKOFF_LATE a later turn has already run')
elseif last > answered then
  -- The worker never heard of these claims, so they cost the jobs nothing.
  for n, held in ipairs(each('HMGET', leases, last_claimed)) do
    if held == last_token then make_visible(last_claimed[n], now) end
  end
end

local ids, stale, extended, done, retried, saved = {}, {}, {}, {}, {}, {}
for n = 1, (#ARGV - 8) / 3 do ids[n] = ARGV[6 + 3 * n] end
local position
for n, held in ipairs(each('HMGET', leases, ids)) do
  local id, action = ids[n], ARGV[8 + 3 * n]
  local kind = action == 'd' and action or action:sub(1, 1)
  if held ~= padded[ARGV[7 + 3 * n]] then
    -- A settlement whose reply was lost has still happened.
    local settled = last > answered and kind ~= 'e' and (kind ~= 'b' or redis.call('ZSCORE', dead, id))
    if not settled then append(stale, n - 1) end
  elseif kind == 'e' then
    append(extended, lease_end, id)
  elseif kind == 'h' then
    make_visible(id, now)
  elseif kind == 'r' then
    local wait, state = action:match('^r(%d+) (.*)')
    make_visible(id, now + wait)
    append(saved, id, state)
    append(retried, id)
  else
    unleased[#unleased + 1], removed[#removed + 1] = id, id
    if kind == 'd' then
      done[#done + 1] = id
    else
      -- The place follows the clock, so that it never goes back when the newest letters are purged.
      -- It counts in microseconds, or a burst of letters would run ahead of the clock.
      position = position or tonumber(redis.call('ZRANGE', dead, -1, -1, 'WITHSCORES')[2]) or 0
      position = math.max(now * 1000, position + 1)
      redis.call('ZADD', dead, position, id)
      redis.call('HSET', letters, id, now .. ' ' .. action:sub(2))
    end
  end
end
each('ZADD', live, extended)
each('ZREM', live, removed)
schedule(entries, earliest)
each('HDEL', leases, unleased)
each('HDEL', jobs, done)
rarely('HDEL', states, removed)
each('HSET', states, saved)
rarely('HDEL', losses, removed)
rarely('HDEL', losses, retried)

local due = limit > 0 and redis.call('ZRANGE', live, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit) or {}
local expired, counts = rarely('HMGET', leases, due), rarely('HMGET', losses, due)
local claimed, moved, leased, lost, blocked = {}, {}, {}, {}, false
for n, id in ipairs(due) do
  -- A damaged count is held to what the reply can carry, or it would fail the whole batch.
  local count = counts[n] and math.min(math.max(0, tonumber(counts[n]) or 0), 1000) or 0
  if expired[n] then count = count + 1 end
  blocked = count >= suspect_from and count < suspect_until
  if not blocked or idle and n == 1 then
    claimed[n] = id
    moved[2 * n - 1], moved[2 * n] = lease_end, id
    leased[2 * n - 1], leased[2 * n] = id, token
    if count > 0 then
      append(lost, n - 1, count)
      redis.call('HSET', losses, id, count)
    end
  end
  if blocked then break end
end
each('ZADD', live, moved)
each('HSET', leases, leased)
-- A turn that went unanswered may still be on its way, and must then find that it is late.
if #claimed > 0 or #ids > 0 or number > answered + 1 then write_receipt(number, token, claimed) end

-- A damaged time that is too large for an integer would come out as long past.
local first = first_visible()
return {
  now, first and math.min(first, 2 ^ 53) or false, blocked and 1 or 0, stale,
  claimed, each('HMGET', jobs, claimed), rarely('HMGET', states, claimed), lost,
}
