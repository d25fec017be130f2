-- Acknowledges what a feed has stored, makes its group if need be, and says where that stands.
local stream, group, member = KEYS[1], ARGV[1], ARGV[2]

local function record(list)
  local fields = {}
  for at = 1, #list, 2 do fields[list[at]] = list[at + 1] end
  return fields
end

local function has_entry(first, last)
  return #redis.call('XRANGE', stream, first, last, 'COUNT', 1) > 0
end

if redis.call('EXISTS', stream) == 0 then return false end
local whole, ours = record(redis.call('XINFO', 'STREAM', stream)), nil
local removed = whole['entries-added'] - whole.length

for _, listed in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  if record(listed).name == group then ours = record(listed) end
end
if not ours then
  redis.call('XGROUP', 'CREATE', stream, group, '0', 'ENTRIESREAD', removed)
  return {'0-0', whole.length > 0 and 1 or 0, 0}
end

-- A member that holds nothing may have read these ids from an earlier stream of this name.
if #ARGV > 2 and #redis.call('XPENDING', stream, group, '-', '+', 1, member) > 0 then
  redis.call('XACK', stream, group, unpack(ARGV, 3))
end

local delivered = ours['last-delivered-id']
local is_at_end = delivered == whole['last-generated-id']

-- While nothing is left of what the group has read, it has come past every removed entry. Those that its
-- count of reads lacks were never delivered. The count is then put right, so that they are told once.
local counted, missed = ours['entries-read'] or delivered == '0-0' and 0, 0
if not has_entry('-', delivered) and (not counted or counted < removed) then
  missed = counted and removed - counted or 0
  redis.call('XGROUP', 'SETID', stream, group, delivered, 'ENTRIESREAD', removed)
elseif is_at_end and not counted then
  redis.call('XGROUP', 'SETID', stream, group, delivered, 'ENTRIESREAD', whole['entries-added'])
end
return {delivered, not is_at_end and has_entry('(' .. delivered, '+') and 1 or 0, missed}
