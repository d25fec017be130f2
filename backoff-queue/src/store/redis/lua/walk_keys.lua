-- ARGV: the key to start after, or ''; how many keys to visit; and a stride. After each key it goes on
-- from that many jobs further, and so passes over only keys that have fewer jobs than that.
-- Returns each key that it visited and its number of waiting jobs; and how many jobs are left after them.
local function rank_after(key)
  return call('ZLEXCOUNT', lines, '-', '(' .. key .. '\1')
end

local total, rank, visited = call('ZCARD', lines), rank_after(ARGV[1]), {}
for _ = 1, tonumber(ARGV[2]) do
  local entry = call('ZRANGE', lines, rank + ARGV[3] - 1, rank + ARGV[3] - 1)[1]
  if not entry then return { visited, 0 } end
  local key = entry:match('^%Z*')
  local count = call('ZLEXCOUNT', lines, '[' .. key .. '\0', '(' .. key .. '\1')
  append(visited, key, count)
  rank = ARGV[3] == '1' and rank + count or rank_after(key)
end
return { visited, total - rank }
