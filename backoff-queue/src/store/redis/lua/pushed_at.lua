-- ARGV: the bytes of payload that end it; then ids. Returns when each of the first of them was pushed,
-- if that is known. The time heads the payload, and a hash can only give the whole.
local room, times = tonumber(ARGV[1]), {}
for n = 2, #ARGV do
  local stored = call('HGET', jobs, ARGV[n]) or ''
  times[n - 1], room = stored:match('^@(%d+) ') or false, room - #stored
  if room <= 0 then break end
end
return times
