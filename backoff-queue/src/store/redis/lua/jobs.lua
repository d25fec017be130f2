-- ARGV: the bytes of payload that end the list, or '' for summaries; then ids. Returns the time, how many of
-- the jobs it read and, as MessagePack, a list of what each of these has of them. It is empty if that has nothing at all.
local room, ids = tonumber(ARGV[1]), {}
local is_whole = room ~= nil
for n = 2, #ARGV do
  ids[n - 1], room = ARGV[n], is_whole and room - call('HSTRLEN', jobs, ARGV[n])
  if is_whole and room <= 0 then break end
end
local function scores(index) return rarely('ZMSCORE', index, ids) end
local function fields(hash) return rarely('HMGET', hash, ids) end

local function last_line(history)
  local start, finish = 1, history:find('\n', 1, true)
  while finish and finish < #history do start, finish = finish + 1, history:find('\n', finish + 1, true) end
  return history:sub(start)
end

local histories, held, values, heads = fields(failures), scores(behind), fields(orders), {}
for n = 1, is_whole and 0 or #histories do histories[n] = histories[n] and last_line(histories[n]) end
for n = 1, #values do
  values[n] = values[n] and select(2, read_order(values[n]))
  heads[n] = values[n] and held[n] and end_of(values[n]) or false
end
return { now, #ids, cmsgpack.pack(
  scores(live), scores(running), scores(keyed), held, scores(dead), scores(done),
  fields(keys), values, heads, fields(states), fields(letters), histories, is_whole and fields(jobs) or {}
) }
