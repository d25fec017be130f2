-- Gives a feed the pending entries that it is to store: its own, and those of members that have been
-- silent for a lease. It claims them all, and gives one page: from `start`, until their fields take `room` bytes.
local stream, group, member = KEYS[1], ARGV[1], ARGV[2]
local lease, is_ordered, most = tonumber(ARGV[3]), ARGV[4] == '1', ARGV[5]
local start, room = ARGV[6], tonumber(ARGV[7])
-- A member of ours that has held nothing for this long has gone.
local FORGOTTEN_MS = 3600000

for _, listed in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local name, pending, idle = listed[2], listed[4], listed[6]
  if pending == 0 and idle > FORGOTTEN_MS and string.sub(name, 1, 8) == 'backoff-' then
    redis.call('XGROUP', 'DELCONSUMER', stream, group, name)
  end
end

local ids = {}
local function take(...)
  for _, pending in ipairs(redis.call('XPENDING', stream, group, ...)) do
    -- With an order, nothing is stored before what another member still holds.
    if pending[2] ~= member and pending[3] < lease then return end
    ids[#ids + 1] = pending[1]
  end
end
if is_ordered then take('-', '+', most) else take('-', '+', most, member) end
if #ids == 0 and not is_ordered then take('IDLE', lease, '-', '+', most) end

local others = redis.call('XPENDING', stream, group)[1] - #ids
if #ids == 0 then return {others, 0, {}, 0} end
-- The claim drops the entries that have been trimmed.
local count = #ids
ids[count + 1] = 'JUSTID'
local claimed, is_claimed = redis.call('XCLAIM', stream, group, member, 0, unpack(ids)), {}
for _, id in ipairs(claimed) do is_claimed[id] = true end

local entries, has_more = {}, 0
for _, pending in ipairs(redis.call('XPENDING', stream, group, start, '+', most, member)) do
  local id = pending[1]
  if not is_claimed[id] then break end
  if room <= 0 then
    has_more = 1
    break
  end
  local entry = redis.call('XRANGE', stream, id, id)[1]
  for _, text in ipairs(entry[2]) do room = room - #text end
  entries[#entries + 1] = entry
end
return {others, count - #claimed, entries, has_more}
