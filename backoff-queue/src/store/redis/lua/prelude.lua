-- Heads every script. An error in a script rolls nothing back, so all checks come before any write.

local format  = KEYS[1] -- string: the version of this layout
local live    = KEYS[2] -- sorted set: id, by when it is due or its lease ends; also the wake channel
local jobs    = KEYS[3] -- hash: id to payload, dead letters included
local states  = KEYS[4] -- hash: id to retry state, after a failure
local leases  = KEYS[5] -- hash: id to the token of its claim
local losses  = KEYS[6] -- hash: id to the leases lost since its last finished attempt
local dead    = KEYS[7] -- sorted set: id, by its place among the dead letters
local letters = KEYS[8] -- hash: id to "DIED_AT ATTEMPTS REASON ERROR"
local receipt = KEYS[9] -- string, expiring: what this connection's last call did
-- KEYS[10] never exists, so a cluster refuses the whole script while the slot is moving. Otherwise
-- it would let the script begin, and fail it at the first use of a key that it has just emptied.

local FORMAT = '1'
local RECEIPT_MS = 600000

local found = redis.call('GET', format)
if found and found ~= FORMAT then
  return redis.error_reply('BACKOFF_FORMAT ' .. (tonumber(found) or 'unknown'))
end

-- Milliseconds, because Lua prints only 14 digits of a number.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Runs a command on a list of arguments that may be empty.
local function each(command, key, list)
  return #list > 0 and redis.call(command, key, unpack(list)) or {}
end

-- Like `each`, for a hash that is usually absent.
local function rarely(command, key, list)
  return #list > 0 and redis.call('EXISTS', key) == 1 and each(command, key, list) or {}
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

local function first_visible()
  return tonumber(redis.call('ZRANGE', live, 0, 0, 'WITHSCORES')[2])
end

-- Adds pairs of time and id to the index. Workers sleep until its first time, so only an earlier
-- one need wake them. The message is a hint, which an ACL may forbid.
local function schedule(entries, earliest)
  if #entries == 0 then return end
  local first = first_visible()
  each('ZADD', live, entries)
  if not first or earliest < first then redis.pcall('PUBLISH', live, '') end
end

local function read_receipt()
  local text = redis.call('GET', receipt)
  if text then return cmsgpack.unpack(text) end
  return 0
end

local function write_receipt(...)
  redis.call('SET', receipt, cmsgpack.pack(...), 'PX', RECEIPT_MS)
end

-- A call that timed out may have run. Sent again under its number, it gets the first answer.
local function once(number, call)
  local last, answer = read_receipt()
  if number > last then
    answer = call()
    write_receipt(number, answer)
  end
  return answer
end

