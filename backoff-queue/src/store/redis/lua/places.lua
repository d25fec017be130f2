-- ARGV: the fields of `Search` in search.rs: a state, a key or '', the time and the id to start after,
-- and how many. Returns, for each index that it read, what to multiply its scores by, and its ids and scores.
-- Those of waiting jobs all come to microseconds.
local state, key, after, after_id, size = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])

-- Lua's own `<` follows the server's locale, and a sorted set does not.
local function is_after(id)
  for n = 1, math.min(#id, #after_id) do
    if id:byte(n) ~= after_id:byte(n) then return id:byte(n) > after_id:byte(n) end
  end
  return #id > #after_id
end

-- The job to start after may have gone, and any number may share its score. So its rank is searched for.
local function from_index(index, scale)
  local low, high = 0, call('ZCARD', index)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id, score = unpack(call('ZRANGE', index, middle, middle, 'WITHSCORES'))
    local at = tonumber(score) * scale
    if at > after or at == after and is_after(id) then high = middle else low = middle + 1 end
  end
  return { scale, call('ZRANGE', index, low, low + size - 1, 'WITHSCORES') }
end

-- `part` is the start of the entries of those in line, or of those that are held up.
local function from_line(part)
  local start, places = '(' .. part .. digits(max(0, min(after, NEVER))) .. after_id, {}
  for _, entry in ipairs(call('ZRANGE', lines, start, '(' .. part .. ':', 'BYLEX', 'LIMIT', 0, size)) do
    append(places, sub(entry, #part + 17), tonumber(sub(entry, #part + 1, #part + 16)))
  end
  return { 1, places }
end

if state == 'running' then
  local places = {}
  for _, id in ipairs(call('ZRANGE', running, 0, -1)) do append(places, id, 0) end
  return { { 1, places } }
elseif state ~= 'waiting' then
  return { from_index(state == 'dead' and dead or done, 1) }
elseif key == '' then
  -- A job in `running` is waiting once its lease has ended.
  return { from_index(live, 1000), from_index(keyed, 1), from_index(behind, 1), from_index(running, 1000) }
end
return { from_line(key .. '\0'), from_line(key .. '\0~'), from_index(running, 1000) }
