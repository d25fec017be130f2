-- Where waiting jobs are. One in line is in `live` if it has no key, and otherwise in `keyed` and in its
-- key's part of `lines`. One that is held up by order is in `behind`, and at the end of that part.
--
-- An entry of `lines` is the key, a zero byte, `~` if it is held up, 16 digits for when it is due, and the id.
local function due_in(entry, key)
  return tonumber(sub(entry, #key + 2, #key + 17))
end

local function id_in(entry, key)
  return sub(entry, #key + 18)
end

local function line_of(key, skip, count)
  return call('ZRANGE', lines, '[' .. key .. '\0', '(' .. key .. '\0~', 'BYLEX', 'LIMIT', as_text[skip], as_text[count])
end

-- The key of each job, with '' for none.
local function owners_of(ids, has_none)
  local owners = has_none and {} or rarely('HMGET', keys, ids)
  for n = 1, #ids do owners[n] = owners[n] or '' end
  return owners
end

-- When each job is due, if it is waiting.
local function dues_of(ids)
  local dues, in_line, held = rarely('ZMSCORE', live, ids), rarely('ZMSCORE', keyed, ids), rarely('ZMSCORE', behind, ids)
  for n = 1, #ids do dues[n] = from_millis(dues[n]) or tonumber(in_line[n] or held[n]) or false end
  return dues
end

-- The first job of a sequence, or the last, and its place. An entry of `sequences` is the value, a zero
-- byte, the place, a space and the id.
local function end_of(value, is_last)
  local first, last = '[' .. value .. '\0', '(' .. value .. '\1'
  local entry = is_last and call('ZRANGE', sequences, last, first, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
    or not is_last and call('ZRANGE', sequences, first, last, 'BYLEX', 'LIMIT', '0', '1')[1]
  if not entry then return nil end
  local place, id = entry:match('^(%S+) (.*)', #value + 2)
  return id, tonumber(place)
end

-- The place and the value in a field of `orders`.
local function read_order(text)
  local place, value = text:match('^(%S+) (.*)')
  return tonumber(place) or 0, value or ''
end

-- A key's `Memory` is a table with the fields of that and of its parts, in rows.rs. It lacks those that are 0.
local function read_memory(text)
  local is_sound, memory = pcall(cmsgpack.unpack, text or '')
  return is_sound and type(memory) == 'table' and memory or {}
end

-- When a key's next probe may go, if its breaker is open; and whether the last is running.
local function next_probe(memory)
  if not memory.gap then return nil end
  local lease_end = memory.probe and from_millis(call('ZMSCORE', running, memory.probe)[1])
  return max(min(lease_end or 0, memory.probed_at + memory.patience), memory.probed_at + memory.gap), lease_end
end

