-- As engine/order.rs. A head is in line, is running, or is dead and in `stuck`.
local function entry_of(value, place, id)
  return value .. '\0' .. digits(place) .. ' ' .. id
end

-- Takes jobs out of their sequences, and adds those to the set `headless`.
local function leave(ids, headless)
  local entries, members = {}, {}
  for n, text in ipairs(rarely('HMGET', orders, ids)) do
    if text then
      local place, value = read_order(text)
      entries[#entries + 1], members[#members + 1], headless[value] = entry_of(value, place, ids[n]), ids[n], true
      if place < 0 then call('HSET', orders, ids[n], digits(-place) .. ' ' .. value) end
    end
  end
  each('ZREM', sequences, entries)
  rarely('SREM', stuck, members)
end

local function advance(headless)
  local ids, released, entries = {}, new_list(), {}
  for value in pairs(headless) do ids[#ids + 1] = end_of(value) end
  local owners, deaths = owners_of(ids), rarely('ZMSCORE', dead, ids)
  for n, due in ipairs(each('ZMSCORE', behind, ids)) do
    if due then
      add(released, ids[n], owners[n], tonumber(due))
      append(entries, owners[n] .. '\0~' .. digits(tonumber(due)) .. ids[n])
    elseif deaths[n] then
      call('SADD', stuck, ids[n])
    end
  end
  each('ZREM', behind, released[1])
  each('ZREM', lines, entries)
  line_up(unpack(released))
end

-- Lets a job at the place `earliest` go ahead of a sequence's head, unless that has been claimed.
local function make_way(value, earliest)
  local id, place = end_of(value)
  if not id or place <= earliest then return end
  if call('HGET', leases, id) then
    call('ZREM', sequences, entry_of(value, place, id))
    call('ZADD', sequences, '0', entry_of(value, -place, id))
    call('HSET', orders, id, digits(-place) .. ' ' .. value)
  elseif call('SREM', stuck, id) == 0 then
    local ids = { id }
    local owners, dues = owners_of(ids), dues_of(ids)
    if dues[1] then
      take_out(ids, owners)
      hold_up(ids, owners, dues)
    end
  end
end

-- Makes dead letters jobs again, each at the place that it had.
local function revive(ids, owners, dues)
  each('ZREM', dead, ids)
  each('HDEL', letters, ids)
  local stored, free, held, earliest, entries = rarely('HMGET', orders, ids), new_list(), new_list(), {}, {}
  for n, id in ipairs(ids) do
    local is_held = stored[n] and call('SREM', stuck, id) == 0
    add(is_held and held or free, id, owners[n], dues[n])
    if is_held then
      local place, value = read_order(stored[n])
      if not call('ZMSCORE', sequences, entry_of(value, place, id))[1] then
        earliest[value] = min(earliest[value] or place, place)
        append(entries, '0', entry_of(value, place, id))
      end
    end
  end
  line_up(unpack(free))
  hold_up(unpack(held))
  for value, place in pairs(earliest) do make_way(value, place) end
  each('ZADD', sequences, entries)
  advance(earliest)
end

