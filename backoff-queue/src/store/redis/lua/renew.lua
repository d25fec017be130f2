-- ARGV: the length of a lease; then id and token of each. Returns the indexes of the stale ones.
-- It needs no receipt: sent again or late, it can only lengthen a lease that is still held.
local lease_end, ids, entries, stale = tostring(now + ARGV[1]), {}, { 'GT' }, {}
for i = 2, #ARGV, 2 do append(ids, ARGV[i]) end
for n, held in ipairs(each('HMGET', leases, ids)) do
  if held == padded[ARGV[2 * n + 1]] then
    append(entries, lease_end, ids[n])
  else
    append(stale, n - 1)
  end
end
if #entries > 1 then each('ZADD', live, entries) end
return stale
