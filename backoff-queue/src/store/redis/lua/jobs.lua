-- ARGV: whether to give payloads and whole histories; then ids. Returns the time and, as MessagePack,
-- a list of what each of these keys has of the jobs. It is empty if the key has nothing at all.
local is_whole, ids = ARGV[1] == '1', { unpack(ARGV, 2) }
local function scores(index) return rarely('ZMSCORE', index, ids) end
local function fields(hash) return rarely('HMGET', hash, ids) end

local function last_line(history)
  local start, finish = 1, history:find('\n', 1, true)
  while finish and finish < #history do start, finish = finish + 1, history:find('\n', finish + 1, true) end
  return history:sub(start)
end

local histories = fields(failures)
for n = 1, is_whole and 0 or #histories do histories[n] = histories[n] and last_line(histories[n]) end
return { now, cmsgpack.pack(
  scores(live), scores(running), scores(keyed), scores(dead), scores(done),
  fields(leases), fields(keys), fields(states), fields(letters), histories, is_whole and fields(jobs) or {}
) }
