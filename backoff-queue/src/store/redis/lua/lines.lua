-- Where live jobs are. One with no key is in `live`, whether it waits or runs. One with a key waits
-- in `keyed` and in the key's part of `lines`, and runs in `running`, where it fills one of `slots`.
--
-- A key with waiting jobs is in `turns`, no later than it can be served. A claim that finds it
-- paused takes it out, until it is resumed; one that finds it at its limit moves it to `full`.
--
-- Lists of jobs come as `ids` and `owners`, their keys, with false or nothing for no key.

-- A clock in microseconds that never repeats, which orders jobs and turns. Nothing here is done
-- in under a microsecond, so it does not outrun the real one.
local micros = time[1] * 1000000 + time[2]
local function stamp()
  micros = micros + 1
  return micros
end

-- The last microsecond that counts as now.
local function horizon()
  return math.max(now * 1000 + 999, micros)
end

local function digits(due)
  return string.format('%016d', due)
end

-- An entry of `lines` is the key, a zero byte, 16 digits for when it is due, and the id.
local function due_in(entry, key)
  return tonumber(entry:sub(#key + 2, #key + 17))
end

local function id_in(entry, key)
  return entry:sub(#key + 18)
end

local function line_of(key, skip, count)
  return redis.call('ZRANGE', lines, '[' .. key .. '\0', '(' .. key .. '\1', 'BYLEX', 'LIMIT', skip, count)
end

-- Gives each key a turn at its time in `times`, unless it has an earlier one.
local function give_turns(times)
  local entries = { 'LT' }
  for key, at in pairs(times) do append(entries, digits(at), key) end
  if #entries > 1 then each('ZADD', turns, entries) end
end

-- Workers sleep until the first time in `live` or `turns`, so only an earlier one need wake them.
local function wake_if_first(index, at)
  if at < math.huge and at < (first_score(index) or math.huge) then wake() end
end

-- Like `give_turns`, for keys that other workers may be waiting for.
local function offer(times)
  local earliest = math.huge
  for _, at in pairs(times) do earliest = math.min(earliest, at) end
  wake_if_first(turns, earliest)
  give_turns(times)
end

-- Puts jobs in line, each to be due in `waits[n]` milliseconds, or at once.
local function line_up(ids, owners, waits)
  local unkeyed, count, earliest, by_time, by_key, firsts = {}, 0, math.huge, {}, {}, {}
  for n = 1, #ids do
    local id, key, wait = ids[n], owners[n], waits[n] or 0
    local due = is_format_1 and (now + wait) * 1000 or stamp() + wait * 1000
    if key then
      local text = digits(due)
      append(by_time, text, id)
      append(by_key, '0', key .. '\0' .. text .. id)
      if due < (firsts[key] or math.huge) then firsts[key] = due end
    else
      count = count + 2
      unkeyed[count - 1], unkeyed[count] = string.format('%de-3', due), id
      if due < earliest then earliest = due end
    end
  end
  wake_if_first(live, earliest / 1000)
  each('ZADD', live, unkeyed)
  each('ZADD', keyed, by_time)
  each('ZADD', lines, by_key)
  offer(firsts)
end

-- Adds `changes[key]` to the slots that each key fills.
local function count_slots(changes)
  local names, filled, emptied, if_full = {}, {}, {}, { 'XX' }
  for key in pairs(changes) do names[#names + 1] = key end
  if #names == 0 then return end
  local any_full = redis.call('EXISTS', full) == 1
  for n, before in ipairs(each('HMGET', slots, names)) do
    local key = names[n]
    local count = (tonumber(before) or 0) + changes[key]
    if count > 0 then append(filled, key, padded[count]) else emptied[#emptied + 1] = key end
    if any_full then append(if_full, count, key) end
  end
  each('HSET', slots, filled)
  each('HDEL', slots, emptied)
  if any_full then each('ZADD', full, if_full) end
end

-- Takes the jobs that have keys out of their slots, or out of line. Returns the keys to `tend`,
-- as a set, once the jobs are where they are going.
local function take_out(ids, owners)
  local taken, names, changes, untended = {}, {}, {}, {}
  for n = 1, #ids do
    if owners[n] then taken[#taken + 1], names[#names + 1] = ids[n], owners[n] end
  end
  if #taken == 0 then return untended end
  local dues = each('ZREM', running, taken) < #taken and each('ZMSCORE', keyed, taken) or {}
  local has_breaker = rarely('HMGET', breakers, names)
  for n, key in ipairs(names) do
    if dues[n] then
      redis.call('ZREM', keyed, taken[n])
      redis.call('ZREM', lines, key .. '\0' .. digits(tonumber(dues[n])) .. taken[n])
    else
      changes[key] = (changes[key] or 0) - 1
    end
    if dues[n] or has_breaker[n] then untended[key] = true end
  end
  count_slots(changes)
  return untended
end

-- Gives each of a set of keys its next turn, or deletes what is kept for one that has no jobs.
local function tend(untended)
  local times = {}
  for key in pairs(untended) do
    local is_idle
    if key == '' then
      is_idle = redis.call('EXISTS', live) == 0
    else
      local first = line_of(key, 0, 1)[1]
      if first then times[key] = math.max(due_in(first, key), stamp()) end
      is_idle = not first and redis.call('HEXISTS', slots, key) == 0
      redis.call('ZREM', full, key)
    end
    if not times[key] and (key ~= '' or is_idle) then redis.call('ZREM', turns, key) end
    if is_idle then redis.call('HDEL', breakers, key) end
  end
  offer(times)
end

