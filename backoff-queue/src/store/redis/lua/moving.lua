-- Moves jobs in and out of line, and keeps the keys' turns, slots and memories up with them. As in engine/mod.rs,
-- `give_turns` must follow; and `save_slots` must end the script.
local offers, freed, stored_slots, slot_changes, known_memories = {}, {}, {}, {}, {}

local function offer(key, at)
  if at < (offers[key] or NEVER) then offers[key] = at end
end

local function give_turns()
  if next(freed) and call('EXISTS', full) == 1 then
    local names = names_in(freed)
    for n, filled in ipairs(each('ZMSCORE', full, names)) do
      if filled then offer(names[n], now) end
    end
    each('ZREM', full, names)
  end
  local entries, earliest = {}, NEVER
  for key, at in pairs(offers) do
    append(entries, digits(max(at, now)), key)
    earliest = min(earliest, max(at, now))
  end
  -- Workers sleep until the first turn, so only an earlier one need wake them.
  if #entries > 0 and earliest < (tonumber(first_score(turns)) or NEVER) then wake() end
  each('ZADD', turns, entries, 'LT')
  offers, freed = {}, {}
end

local function load_slots(names)
  local unknown = {}
  for n = 1, #names do
    if not stored_slots[names[n]] then unknown[#unknown + 1] = names[n] end
  end
  for n, count in ipairs(each('HMGET', slots, unknown)) do stored_slots[unknown[n]] = tonumber(count) or 0 end
end

local function running_of(key)
  return max(0, stored_slots[key] + (slot_changes[key] or 0))
end

local function save_slots()
  local names, filled, emptied = {}, {}, {}
  for key, change in pairs(slot_changes) do
    if change ~= 0 then names[#names + 1] = key end
  end
  load_slots(names)
  for n = 1, #names do
    local count = running_of(names[n])
    if count > 0 then append(filled, names[n], padded[count]) else emptied[#emptied + 1] = names[n] end
  end
  each('HSET', slots, filled)
  each('HDEL', slots, emptied)
end

local function load_memories(names)
  for n, text in ipairs(rarely('HMGET', memories, names)) do
    if text and not known_memories[names[n]] then known_memories[names[n]] = read_memory(text) end
  end
end

-- Stores a key's memory. It is kept until `review_at` at least.
local function remember(key, memory, review_at)
  known_memories[key] = memory
  if not next(memory) then
    call('HDEL', memories, key)
    call('ZREM', reviews, key)
    call('ZREM', spaced, key)
  else
    call('HSET', memories, key, cmsgpack.pack(memory))
    if review_at then call('ZADD', reviews, 'GT', digits(review_at), key) end
  end
end

local function line_up(ids, owners, dues)
  local unkeyed, without, by_time, by_key, with = {}, 0, {}, {}, 0
  for n = 1, #ids do
    local id, key, due = ids[n], owners[n], dues[n]
    if key == '' then
      without = without + 2
      unkeyed[without - 1], unkeyed[without] = format_text('%de-3', due), id
    else
      local text = digits(max(due, 0))
      with = with + 2
      by_time[with - 1], by_time[with] = text, id
      by_key[with - 1], by_key[with] = '0', key .. '\0' .. text .. id
    end
    if due < (offers[key] or NEVER) then offers[key] = due end
  end
  each('ZADD', live, unkeyed)
  each('ZADD', keyed, by_time)
  each('ZADD', lines, by_key)
end

local function hold_up(ids, owners, dues)
  local by_time, by_key = {}, {}
  for n = 1, #ids do
    local text = digits(dues[n])
    append(by_time, text, ids[n])
    append(by_key, '0', owners[n] .. '\0~' .. text .. ids[n])
  end
  each('ZADD', behind, by_time)
  each('ZADD', lines, by_key)
end

-- A list of jobs to give to either of those.
local function new_list()
  return { {}, {}, {} }
end

local function add(list, id, key, due)
  local place = #list[1] + 1
  list[1][place], list[2][place], list[3][place] = id, key, due
end

-- Takes jobs out of their slots, out of line or from behind others. Returns the set of those that were waiting,
-- each with whether it was held up.
local function take_out(ids, owners)
  local waiting = {}
  if #ids > 0 and each('ZREM', running, ids) < #ids then
    local entries = {}
    for index, mark in pairs({ [live] = false, [keyed] = '\0', [behind] = '\0~' }) do
      for n, due in ipairs(rarely('ZMSCORE', index, ids)) do
        if due then waiting[ids[n]] = index == behind end
        if due and mark then append(entries, owners[n] .. mark .. digits(tonumber(due)) .. ids[n]) end
      end
      rarely('ZREM', index, ids)
    end
    each('ZREM', lines, entries)
  end
  for n = 1, #ids do
    local key = owners[n]
    if waiting[ids[n]] == nil then slot_changes[key], freed[key] = (slot_changes[key] or 0) - 1, true end
  end
  return waiting
end

-- Adds pairs of time and id to `running`, and makes a new one a real table.
local function add_running(entries, option)
  local is_new = #entries > 32 and call('EXISTS', running) == 0
  if is_new then call('ZADD', running, '0', '\0' .. PADDING) end
  each('ZADD', running, entries, option)
  if is_new then call('ZREM', running, '\0' .. PADDING) end
end

-- Deletes what is kept of jobs that are in no index and no sequence.
local function forget(ids)
  each('HDEL', jobs, ids)
  if #ids > 0 and call('EXISTS', keys, orders, failures, letters) > 0 then
    for _, hash in ipairs({ keys, orders, failures, letters }) do rarely('HDEL', hash, ids) end
  end
end

-- Whether a key has a waiting or a running job.
local function has_live_jobs(key)
  load_slots({ key })
  return running_of(key) > 0 or key == '' and call('EXISTS', live) == 1
    or call('ZLEXCOUNT', lines, '[' .. key .. '\0', '(' .. key .. '\1') > 0
end

