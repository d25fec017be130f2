-- Heads every script. An error in a script rolls nothing back, so all checks come before any write.

-- The manual's "Stored format" says what each of these holds. `live` is also the wake channel.
local format, jobs, states, leases, losses, dead, letters, live = unpack(KEYS, 1, 8)
local keys, keyed, lines, running, slots, turns, full = unpack(KEYS, 9, 15)
local breakers, open, paused, failures, done, receipt = unpack(KEYS, 16, 21)
-- KEYS[22] never exists, so a cluster refuses the whole script while the slot is moving. Otherwise
-- it would let the script begin, and fail it at the first use of a key that it has just emptied.

-- Lua finds a local sooner than a global.
local ARGV, call, tonumber, unpack = ARGV, redis.call, tonumber, unpack

local FORMAT = '2'
local RECEIPT_MS = 600000

-- A worker of format 1 stores nothing in a queue that has had no push, but it does listen to `live`.
-- Later ones listen to `format` as well.
local function has_old_workers()
  local listeners = redis.pcall('PUBSUB', 'NUMSUB', live, format)
  return (listeners[2] or 0) > (listeners[4] or 0)
end

local found = call('GET', format)
local is_format_1 = found == '1' or not found and has_old_workers()
if found and found ~= FORMAT and not is_format_1 then
  return redis.error_reply('BACKOFF_FORMAT ' .. (tonumber(found) or 'unknown'))
end

local function needs_upgrade()
  return redis.error_reply('BACKOFF_OLDER the queue is in format 1')
end

-- Milliseconds, because Lua prints only 14 digits of a number.
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Runs a command on a list of arguments that may be empty.
local function each(command, key, list)
  return #list > 0 and call(command, key, unpack(list)) or {}
end

-- Like `each`, for a key that is usually absent.
local function rarely(command, key, list)
  return #list > 0 and call('EXISTS', key) == 1 and each(command, key, list) or {}
end

local function append(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

local function first_score(index)
  return tonumber(call('ZRANGE', index, 0, 0, 'WITHSCORES')[2])
end

-- Tells workers to look for jobs. The message is a hint, which an ACL may forbid.
local function wake()
  redis.pcall('PUBLISH', live, '')
end

-- Deletes what is kept of jobs that are in no line.
local function forget(ids)
  each('HDEL', jobs, ids)
  for _, hash in ipairs({ keys, failures, letters }) do rarely('HDEL', hash, ids) end
end

local function read_receipt()
  local text = call('GET', receipt)
  if text then return cmsgpack.unpack(text) end
  return 0
end

local function write_receipt(...)
  call('SET', receipt, cmsgpack.pack(...), 'PX', RECEIPT_MS)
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

