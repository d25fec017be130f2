-- Returns the numbers of live, running and dead jobs. A job whose lease has ended is not running.
local claimed = call('HKEYS', leases)
local held = is_format_1 and 0 or call('ZCOUNT', running, '(' .. now, '+inf')
for first = 1, #claimed, 1000 do
  local some = { unpack(claimed, first, math.min(first + 999, #claimed)) }
  for _, lease_end in ipairs(each('ZMSCORE', live, some)) do
    if lease_end and tonumber(lease_end) > now then held = held + 1 end
  end
end
local alive = call('ZCARD', live) + call('ZCARD', keyed) + call('ZCARD', running)
return { alive, held, call('ZCARD', dead) }
