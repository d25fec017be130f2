-- ARGV: an id; or the place to start after, a limit, and the bytes of payload that end a page.
-- Returns ids, places, payloads, letters and keys.
local ids = ARGV
if #ARGV == 3 then
  local page = call('ZRANGE', dead, '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2])
  local room = tonumber(ARGV[3])
  ids = {}
  for n, id in ipairs(page) do
    ids[n], room = id, room - call('HSTRLEN', jobs, id)
    if room <= 0 then break end
  end
elseif not call('ZSCORE', dead, ARGV[1]) then
  ids = {}
end
return {
  ids, each('ZMSCORE', dead, ids), each('HMGET', jobs, ids), each('HMGET', letters, ids),
  each('HMGET', keys, ids),
}
