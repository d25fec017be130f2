-- Returns the numbers of live, running and dead jobs. A job whose lease has ended is not running.
local claimed, running = redis.call('HKEYS', leases), 0
for first = 1, #claimed, 1000 do
  local some = { unpack(claimed, first, math.min(first + 999, #claimed)) }
  for _, lease_end in ipairs(each('ZMSCORE', live, some)) do
    if lease_end and tonumber(lease_end) > now then running = running + 1 end
  end
end
return { redis.call('ZCARD', live), running, redis.call('ZCARD', dead) }
