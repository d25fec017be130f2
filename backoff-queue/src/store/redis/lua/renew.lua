-- As `renew` in engine/turn.rs. ARGV, from the fourth: the length of a lease; then id and token of each.
-- Returns the indexes of the stale ones. It needs no receipt: sent again or late, it can only lengthen a lease that is still held.
local lease_end, ids, stale, held, ends, lapsed = as_millis(now + ARGV[4]), {}, {}, {}, {}, {}
for i = 5, #ARGV, 2 do append(ids, ARGV[i]) end
for n, token in ipairs(each('HMGET', leases, ids)) do
  if token == padded[ARGV[2 * n + 4]] then append(held, ids[n]) else append(stale, n - 1) end
end
for n, score in ipairs(each('ZMSCORE', running, held)) do
  append(ends, lease_end, held[n])
  if not score then append(lapsed, held[n]) end
end
local owners = owners_of(lapsed)
take_out(lapsed, owners)
for n, key in ipairs(owners) do
  slot_changes[key] = (slot_changes[key] or 0) + 1
  forgive(lapsed[n])
end
add_running(ends, 'GT')
save_slots()
return stale
