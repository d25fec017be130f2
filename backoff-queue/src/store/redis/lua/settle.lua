local HISTORY = 5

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

-- Adds a line to the history of each job, and drops its first if that makes too many.
local function note_failures(ids, notes)
  if is_format_1 or #ids == 0 then return end
  local before, entries, at = rarely('HMGET', failures, ids), {}, now .. ' '
  for n = 1, #ids do
    local history = before[n] or ''
    if before[n] and select(2, history:gsub('\n', '')) >= HISTORY then
      history = history:match('\n(.*)')
    end
    entries[2 * n - 1], entries[2 * n] = ids[n], history .. at .. notes[n] .. '\n'
  end
  each('HSET', failures, entries)
end

-- Ends the leases of `ids`, and returns the indexes of those that were stale. `orders` has the
-- token and the action of each, and for a failure its `note`. An action is a letter and its arguments:
--   d (done)   kKEEP ATTEMPTS (done, and kept)   h (hand back)   rWAIT STATE (retry)
--   bATTEMPTS REASON ERROR (bury)
local function settle(ids, orders, plain)
  local stale, unleased, unleased_owners, removed, finished = {}, {}, {}, {}, {}
  local again, again_owners, waits, retried, saved = {}, {}, {}, {}, {}
  local failed, notes, kept, endings = {}, {}, {}, {}
  local owners = plain and {} or rarely('HMGET', keys, ids)

  for n, held in ipairs(each('HMGET', leases, ids)) do
    local id, order = ids[n], orders[n]
    if held ~= order.token then
      append(stale, n - 1)
      forgive(id)
    else
      local count, action = #unleased + 1, order.action
      unleased[count], unleased_owners[count] = id, owners[n]
      if action == 'd' then
        removed[#removed + 1], finished[#finished + 1] = id, id
      elseif action == 'h' or action:sub(1, 1) == 'r' then
        local place, wait, state = #again + 1, action:match('^r(%d+) (.*)')
        again[place], again_owners[place], waits[place] = id, owners[n], tonumber(wait)
        if state then
          append(saved, id, state)
          retried[#retried + 1] = id
        end
      else
        local keep, attempts = action:match('^k(%d+) (.*)')
        if keep then
          append(kept, now + keep, id)
          append(endings, id, now .. ' ' .. attempts)
        else
          bury(id, action:sub(2))
        end
        removed[#removed + 1] = id
      end
      if order.note ~= '' then failed[#failed + 1], notes[#notes + 1] = id, order.note end
    end
  end
  if #unleased == 0 then return stale end

  local untended = plain and {} or take_out(unleased, unleased_owners)
  rarely('ZREM', live, removed)
  line_up(again, again_owners, waits)
  each('HDEL', leases, unleased)
  each('HDEL', jobs, finished)
  if not plain then rarely('HDEL', keys, finished) end
  rarely('HDEL', failures, finished)
  rarely('HDEL', states, removed)
  each('HSET', states, saved)
  rarely('HDEL', losses, removed)
  rarely('HDEL', losses, retried)
  note_failures(failed, notes)
  each('ZADD', done, kept)
  each('HSET', letters, endings)
  if not plain then
    untended[''] = true
    tend(untended)
  end
  return stale
end

