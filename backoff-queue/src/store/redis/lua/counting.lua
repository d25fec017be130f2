-- The last score of `live`, and of `keyed`, that is due.
local last_due, last_due_keyed = '(' .. now + 1, '(' .. digits((now + 1) * 1000)

-- Calls `visit` with each part of a list that is short enough to be a command's arguments.
local function in_parts(list, visit)
  for first = 1, #list, 1000 do visit({ unpack(list, first, math.min(first + 999, #list)) }) end
end

-- How many jobs with no key are waiting, due and running. One whose lease has ended is due.
local function count_unkeyed()
  local held = 0
  in_parts(call('HKEYS', leases), function(ids)
    for _, lease_end in ipairs(rarely('ZMSCORE', live, ids)) do
      if lease_end and tonumber(lease_end) > now then held = held + 1 end
    end
  end)
  return call('ZCARD', live) - held, call('ZCOUNT', live, '-inf', last_due), held
end

