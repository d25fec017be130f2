-- Heads every script. An error in a script rolls nothing back, so all checks come before any write.
-- Times are microseconds, except the scores of `live`, `running` and `done`, which are milliseconds.

-- ../keys.md says what each of these holds. `live` is also the wake channel.
local format, pause, jobs, states, leases, losses, dead, letters, failures, done = unpack(KEYS, 1, 10)
local live, keys, keyed, lines, running, slots, turns, full, spaced = unpack(KEYS, 11, 19)
local memories, reviews, open, slowed, paused = unpack(KEYS, 20, 24)
local orders, sequences, behind, stuck, receipts, receipt_ends = unpack(KEYS, 25, 30)
-- The last two exist only before an upgrade has ended. So a cluster refuses the whole script while the slot is moving. Otherwise
-- it would let the script begin, and fail it at the first use of a key that it has just emptied.

-- Lua finds a local sooner than a global.
local ARGV, call, tonumber, unpack = ARGV, redis.call, tonumber, unpack
local floor, max, min, format_text, sub = math.floor, math.max, math.min, string.format, string.sub

-- As in store/mod.rs, limits.rs and engine/mod.rs.
local FORMAT, SLACK, BATCH, MEMORY, NEVER = '3', 999, 1000, 3600000000, 2 ^ 53
-- The last time that counts as now.
local horizon = now + SLACK

local found, pause_text = unpack(call('MGET', format, pause))
local queue_pause = pause_text and cmsgpack.unpack(pause_text) or {}

local function digits(micros)
  return format_text('%016d', micros)
end

local function as_millis(micros)
  return format_text('%de-3', micros)
end

-- A damaged time is held to what a reply can carry.
local function from_millis(score)
  return score and max(-NEVER, min(floor(tonumber(score) * 1000 + 0.5), NEVER)) or nil
end

-- Runs a command on a list of arguments, after any `option`. The list may be empty, or too long for one call.
local function each(command, key, list, option)
  local length, reply = #list, {}
  for first = 1, length, 4 * BATCH do
    local last = min(first + 4 * BATCH - 1, length)
    local part = option and call(command, key, option, unpack(list, first, last))
      or call(command, key, unpack(list, first, last))
    if first == 1 then
      reply = part
    elseif type(part) == 'table' then
      for n = 1, #part do reply[first + n - 1] = part[n] end
    end
  end
  return reply
end

-- Like `each`, for a key that is usually absent.
local function rarely(command, key, list)
  return #list > 0 and call('EXISTS', key) == 1 and each(command, key, list) or {}
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

local function names_in(set)
  local names = {}
  for name in pairs(set) do names[#names + 1] = name end
  return names
end

local function first_score(index)
  return call('ZRANGE', index, '0', '0', 'WITHSCORES')[2]
end

