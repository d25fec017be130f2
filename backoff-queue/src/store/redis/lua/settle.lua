local HISTORY = 5

-- Takes one off a job's count of lost leases.
local function forgive(id)
  local count = tonumber(call('HGET', losses, id)) or 0
  if count > 1 then call('HSET', losses, id, count - 1) else call('HDEL', losses, id) end
end

local position
local function bury(id, story)
  -- The place follows the clock, so that it never goes back when the newest letters are purged.
  -- It counts in microseconds, or a burst of letters would run ahead of the clock.
  position = position or tonumber(call('ZRANGE', dead, -1, -1, 'WITHSCORES')[2]) or 0
  position = math.max(now * 1000, position + 1)
  call('ZADD', dead, position, id)
  call('HSET', letters, id, now .. ' ' .. story)
end

-- Adds a line to the history of each job, and drops its first if that makes too many.
local function note_failures(ids, notes)
  if #ids == 0 then return end
  local before, entries = rarely('HMGET', failures, ids), {}
  for n = 1, #ids do
    local history = before[n]
    if history and select(2, history:gsub('\n', '')) >= HISTORY then history = history:match('\n(.*)') end
    entries[2 * n - 1], entries[2 * n] = ids[n], history and history .. notes[n] or notes[n]
  end
  each('HSET', failures, entries)
end

-- How to end the leases that have `token`. A `note` is for the history. An action is a letter and
-- its arguments:
--   d (done)   kKEEP ATTEMPTS (done, and kept)   h (hand back)   rWAIT STATE (retry)
--   bATTEMPTS REASON ERROR (bury)
local function new_order(token, action, note)
  local wait, rest = action:match('^[kr](%d+) (.*)')
  return {
    token = padded[token], kind = sub(action, 1, 1), wait = wait and tonumber(wait), rest = rest or sub(action, 2),
    note = note ~= '' and not is_format_1 and as_text[now] .. ' ' .. note .. '\n',
  }
end

-- Ends the lease of each of `ids` by its order, and returns the indexes of those that were stale.
local function settle(ids, orders, plain)
  local stale, unleased, unleased_owners, ended = {}, {}, {}, 0
  local finished, successes, again, again_owners, waits, returned = {}, 0, {}, {}, {}, 0
  local retried, saved, failed, notes, shelved, kept, endings = {}, {}, {}, {}, {}, {}, {}
  local owners, held = plain and {} or rarely('HMGET', keys, ids), each('HMGET', leases, ids)

  for n = 1, #ids do
    local id, order = ids[n], orders[n]
    if held[n] ~= order.token then
      append(stale, n - 1)
      forgive(id)
    else
      ended = ended + 1
      unleased[ended], unleased_owners[ended] = id, owners[n]
      local kind = order.kind
      if kind == 'd' then
        successes = successes + 1
        finished[successes] = id
      elseif kind == 'r' or kind == 'h' then
        returned = returned + 1
        again[returned], again_owners[returned], waits[returned] = id, owners[n], order.wait
        if kind == 'r' then
          local place = #retried + 1
          retried[place], saved[2 * place - 1], saved[2 * place] = id, id, order.rest
        end
      elseif kind == 'k' then
        append(shelved, id)
        append(kept, as_text[now + order.wait], id)
        append(endings, id, as_text[now] .. ' ' .. order.rest)
      else
        append(shelved, id)
        bury(id, order.rest)
      end
      if order.note then
        local place = #failed + 1
        failed[place], notes[place] = id, order.note
      end
    end
  end
  if ended == 0 then return stale end

  local untended = plain and {} or take_out(unleased, unleased_owners)
  for _, removed in ipairs({ finished, shelved }) do
    if plain then each('ZREM', live, removed) else rarely('ZREM', live, removed) end
    rarely('HDEL', states, removed)
    rarely('HDEL', losses, removed)
  end
  line_up(again, again_owners, waits)
  each('HDEL', leases, unleased)
  each('HDEL', jobs, finished)
  rarely('HDEL', failures, finished)
  each('HSET', states, saved)
  rarely('HDEL', losses, retried)
  note_failures(failed, notes)
  each('ZADD', done, kept)
  each('HSET', letters, endings)
  if not plain then
    rarely('HDEL', keys, finished)
    untended[''] = true
    tend(untended)
  end
  return stale
end

