-- Begins a round of a feed. It makes the group if need be, and gives this member the pending entries
-- that it is to store: its own, and those of members that have been silent for a lease.
local stream, group, member = KEYS[1], ARGV[1], ARGV[2]
local lease, is_ordered, most = tonumber(ARGV[3]), ARGV[4] == '1', ARGV[5]
-- A member of ours that has held nothing for this long has gone.
local FORGOTTEN_MS = 3600000

local function record(list)
  local fields = {}
  for at = 1, #list, 2 do fields[list[at]] = list[at + 1] end
  return fields
end

-- Whether the stream has an entry from `first` to `last`.
local function has_entry(first, last)
  return #redis.call('XRANGE', stream, first, last, 'COUNT', 1) > 0
end

if redis.call('EXISTS', stream) == 0 then return false end

local ours
for _, listed in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  if record(listed).name == group then ours = record(listed) end
end
if not ours then
  redis.call('XGROUP', 'CREATE', stream, group, '0')
  return {0, 0, 0, 0, {}}
end

-- What was trimmed before the group read it shows only while the group stands before the gap.
local whole, unread = record(redis.call('XINFO', 'STREAM', stream)), 0
local delivered = ours['last-delivered-id']
if ours['entries-read'] and delivered ~= whole['last-generated-id'] and not has_entry('-', delivered) then
  unread = math.max(0, whole['entries-added'] - whole.length - ours['entries-read'])
end

for _, listed in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local other = record(listed)
  if other.pending == 0 and other.idle > FORGOTTEN_MS and string.sub(other.name, 1, 8) == 'backoff-' then
    redis.call('XGROUP', 'DELCONSUMER', stream, group, other.name)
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

-- The claim drops the entries that have been trimmed.
local entries = #ids > 0 and redis.call('XCLAIM', stream, group, member, 0, unpack(ids)) or {}
local is_all_read = delivered == whole['last-generated-id'] or not has_entry('(' .. delivered, '+')
return {ours.pending - #ids, #ids - #entries, unread, is_all_read and 1 or 0, entries}
