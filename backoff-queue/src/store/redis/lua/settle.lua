-- Takes one off a job's count of lost leases.
local function forgive(id)
  local count = tonumber(redis.call('HGET', losses, id)) or 0
  if count > 1 then redis.call('HSET', losses, id, count - 1) else redis.call('HDEL', losses, id) end
end

local position
local function bury(id, story)
  -- The place follows the clock, so that it never goes back when the newest letters are purged.
  -- It counts in microseconds, or a burst of letters would run ahead of the clock.
  position = position or tonumber(redis.call('ZRANGE', dead, -1, -1, 'WITHSCORES')[2]) or 0
  position = math.max(now * 1000, position + 1)
  redis.call('ZADD', dead, position, id)
  redis.call('HSET', letters, id, now .. ' ' .. story)
end

-- Ends the leases of `ids`, and returns the indexes of those that were stale. `orders` has the
-- token and the action of each. An action is a letter and its arguments:
--   d (done)   h (hand back)   rWAIT STATE (retry)   bATTEMPTS REASON ERROR (bury)
local function settle(ids, orders)
  local stale, unleased, removed, done, retried, saved = {}, {}, {}, {}, {}, {}
  local entries, earliest = {}, math.huge
  local function make_visible(id, at)
    append(entries, at, id)
    earliest = math.min(earliest, at)
  end

  for n, held in ipairs(each('HMGET', leases, ids)) do
    local id, action = ids[n], orders[n].action
    if held ~= orders[n].token then
      append(stale, n - 1)
      forgive(id)
    else
      unleased[#unleased + 1] = id
      if action == 'd' then
        removed[#removed + 1], done[#done + 1] = id, id
      elseif action == 'h' then
        make_visible(id, now)
      elseif action:sub(1, 1) == 'r' then
        local wait, state = action:match('^r(%d+) (.*)')
        make_visible(id, now + wait)
        append(saved, id, state)
        append(retried, id)
      else
        append(removed, id)
        bury(id, action:sub(2))
      end
    end
  end
  each('ZREM', live, removed)
  schedule(entries, earliest)
  each('HDEL', leases, unleased)
  each('HDEL', jobs, done)
  rarely('HDEL', states, removed)
  each('HSET', states, saved)
  rarely('HDEL', losses, removed)
  rarely('HDEL', losses, retried)
  return stale
end

