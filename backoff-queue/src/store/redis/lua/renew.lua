-- ARGV: the length of a lease; then id and token of each. Returns the indexes of the stale ones.
-- It needs no receipt: sent again or late, it can only lengthen a lease that is still held.
local lease_end, ids, stale = tostring(now + ARGV[1]), {}, {}
for i = 2, #ARGV, 2 do append(ids, ARGV[i]) end
local owners, unkeyed, with_keys = rarely('HMGET', keys, ids), { 'GT' }, { 'GT' }
local dues, reaped, reaped_owners = rarely('ZMSCORE', keyed, ids), {}, {}
for n, held in ipairs(each('HMGET', leases, ids)) do
  local id, key = ids[n], owners[n]
  if held ~= padded[ARGV[2 * n + 1]] then
    append(stale, n - 1)
  else
    append(key and with_keys or unkeyed, lease_end, id)
    -- Its lease ran out, and it is back in line, but no one has claimed it.
    if key and dues[n] then
      append(reaped, id)
      append(reaped_owners, key)
    end
  end
end
local untended = take_out(reaped, reaped_owners)
count_slots(reaped_owners, 1)
if #unkeyed > 1 then each('ZADD', live, unkeyed) end
if #with_keys > 1 then each('ZADD', running, with_keys) end
tend(untended)
return stale
