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
  local last = now * 1000 + 999
  return micros > last and micros or last
end

local format_text, sub = string.format, string.sub

local function digits(due)
  return format_text('%016d', due)
end

-- An entry of `lines` is the key, a zero byte, 16 digits for when it is due, and the id.
local function due_in(entry, key)
  return tonumber(sub(entry, #key + 2, #key + 17))
end

local function id_in(entry, key)
  return sub(entry, #key + 18)
end

local function line_of(key, skip, count)
  local first, last = '[' .. key .. '\0', '(' .. key .. '\1'
  return call('ZRANGE', lines, first, last, 'BYLEX', 'LIMIT', as_text[skip], as_text[count])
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
  local unkeyed, without, earliest, by_time, by_key, with, firsts = {}, 0, math.huge, {}, {}, 0, {}
  for n = 1, #ids do
    local id, key, wait = ids[n], owners[n], waits[n] or 0
    local due = is_format_1 and (now + wait) * 1000 or stamp() + wait * 1000
    if key then
      local text = digits(due)
      with = with + 2
      by_time[with - 1], by_time[with] = text, id
      by_key[with - 1], by_key[with] = '0', key .. '\0' .. text .. id
      if due < (firsts[key] or math.huge) then firsts[key] = due end
    else
      without = without + 2
      unkeyed[without - 1], unkeyed[without] = format_text('%de-3', due), id
      if due < earliest then earliest = due end
    end
  end
  wake_if_first(live, earliest / 1000)
  each('ZADD', live, unkeyed)
  each('ZADD', keyed, by_time)
  each('ZADD', lines, by_key)
  offer(firsts)
end

-- Counts one slot more, or fewer if `change` is -1, for each time that a key is in `owners`.
local function count_slots(owners, change)
  if #owners == 0 then return end
  local names, changes, filled, emptied, lowered = {}, {}, {}, {}, { 'XX' }
  for n = 1, #owners do
    local key = owners[n]
    if not changes[key] then names[#names + 1] = key end
    changes[key] = (changes[key] or 0) + change
  end
  local any_full = call('EXISTS', full) == 1
  for n, before in ipairs(each('HMGET', slots, names)) do
    local key = names[n]
    local count = (tonumber(before) or 0) + changes[key]
    if count > 0 then append(filled, key, padded[count]) else emptied[#emptied + 1] = key end
    if any_full then append(lowered, as_text[count], key) end
  end
  each('HSET', slots, filled)
  each('HDEL', slots, emptied)
  if any_full then each('ZADD', full, lowered) end
end

-- Takes the jobs that have keys out of their slots, or out of line. Returns the keys to `tend`,
-- as a set, once the jobs are where they are going.
local function take_out(ids, owners)
  local taken, names, count, untended = {}, {}, 0, {}
  for n = 1, #ids do
    if owners[n] then
      count = count + 1
      taken[count], names[count] = ids[n], owners[n]
    end
  end
  if count == 0 then return untended end
  for n, breaker in ipairs(rarely('HMGET', breakers, names)) do
    if breaker then untended[names[n]] = true end
  end
  local were_running = names
  if each('ZREM', running, taken) < count then
    were_running = {}
    for n, due in ipairs(each('ZMSCORE', keyed, taken)) do
      if due then
        call('ZREM', keyed, taken[n])
        call('ZREM', lines, names[n] .. '\0' .. digits(tonumber(due)) .. taken[n])
        untended[names[n]] = true
      else
        append(were_running, names[n])
      end
    end
  end
  count_slots(were_running, -1)
  return untended
end

-- Gives each of a set of keys its next turn, or deletes what is kept for one that has no jobs.
local function tend(untended)
  local times = {}
  for key in pairs(untended) do
    local is_idle
    if key == '' then
      is_idle = call('EXISTS', live) == 0
    else
      local first = line_of(key, 0, 1)[1]
      if first then times[key] = math.max(due_in(first, key), stamp()) end
      is_idle = not first and call('HEXISTS', slots, key) == 0
      call('ZREM', full, key)
    end
    if not times[key] and (key ~= '' or is_idle) then call('ZREM', turns, key) end
    if is_idle and call('HDEL', breakers, key) == 1 then call('SREM', open, key) end
  end
  offer(times)
end

