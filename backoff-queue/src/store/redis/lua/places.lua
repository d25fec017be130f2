-- ARGV: the fields of `Search` in search.rs: a state, a key or '', the time and the id to start after,
-- and how many. Returns the time; whether this is format 1; and for each index that it read, what to
-- multiply its scores by, and its ids and scores. Those of waiting jobs all come to microseconds.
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

local function from_line()
  local start, places = '(' .. key .. '\0' .. digits(math.max(0, math.min(after, 2 ^ 53))) .. after_id, {}
  for _, entry in ipairs(call('ZRANGE', lines, start, '(' .. key .. '\1', 'BYLEX', 'LIMIT', 0, size)) do
    append(places, id_in(entry, key), due_in(entry, key))
  end
  return { 1, places }
end

local function from_leases()
  local places = {}
  for _, id in ipairs(call('HKEYS', leases)) do append(places, id, 0) end
  return { 1, places }
end

local found_in
if state == 'running' then
  found_in = { from_leases() }
elseif state ~= 'waiting' then
  found_in = { from_index(state == 'dead' and dead or done, 1) }
elseif key == '' then
  -- A job in `running` is waiting once its lease has ended.
  found_in = { from_index(live, 1000), from_index(keyed, 1), from_index(running, 1000) }
else
  found_in = { from_line(), from_index(running, 1000) }
end
return { now, is_format_1 and 1 or 0, found_in }
