-- ARGV: an id; or the place to start after, and a limit. Returns ids, places, payloads and letters.
local ids = ARGV
if #ARGV == 2 then
  ids = redis.call('ZRANGE', dead, '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2])
elseif not redis.call('ZSCORE', dead, ARGV[1]) then
  ids = {}
end
return { ids, each('ZMSCORE', dead, ids), each('HMGET', jobs, ids), each('HMGET', letters, ids) }
