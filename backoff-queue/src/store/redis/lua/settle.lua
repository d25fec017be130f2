-- As engine/settle.rs.
local HISTORY, REPRIEVE = 5, 1000000
local now_in_millis = as_text[floor(now / 1000)]

local position
local function bury(id, story)
  -- The place follows the clock, so that it never goes back when the newest letters are purged.
  position = position or tonumber(call('ZRANGE', dead, '-1', '-1', 'WITHSCORES')[2]) or 0
  position = max(now, position + 1)
  call('ZADD', dead, position, id)
  call('HSET', letters, id, now_in_millis .. ' ' .. story)
  if call('HGET', orders, id) then call('SADD', stuck, id) end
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
local function new_ending(token, action, note)
  local wait, rest = action:match('^[kr](%d+) (.*)')
  return {
    token = padded[token], kind = sub(action, 1, 1), wait = tonumber(wait) or 0, rest = rest or sub(action, 2),
    note = note ~= '' and now_in_millis .. ' ' .. note .. '\n',
  }
end

-- Ends the lease of each of `ids` by its ending, and returns the indexes of those that were stale.
-- In a `plain` queue no job has a key or an order.
local function settle(ids, endings, plain)
  local stale, unleased, unleased_owners, ended, finished, successes = {}, {}, {}, 0, {}, 0
  local again, handed_back, cleared, saved, failed, notes = new_list(), {}, {}, {}, {}, {}
  local shelved, kept, stories, buried = {}, {}, {}, {}
  local owners, held = owners_of(ids, plain), each('HMGET', leases, ids)

  for n = 1, #ids do
    local id, ending = ids[n], endings[n]
    if held[n] ~= ending.token then
      append(stale, n - 1)
    else
      ended = ended + 1
      unleased[ended], unleased_owners[ended] = id, owners[n]
      local kind = ending.kind
      if kind == 'd' then
        successes = successes + 1
        finished[successes] = id
      elseif kind == 'h' then
        add(again, id, owners[n], now + n - 1)
        append(handed_back, id)
      elseif kind == 'r' then
        add(again, id, owners[n], now + n - 1 + ending.wait)
        append(cleared, id)
        append(saved, id, ending.rest)
      elseif kind == 'k' then
        append(shelved, id)
        append(kept, as_millis(now + ending.wait), id)
        append(stories, id, now_in_millis .. ' ' .. ending.rest)
      else
        append(buried, id)
        bury(id, ending.rest)
      end
      if ending.note then
        append(failed, id)
        append(notes, ending.note)
      end
    end
  end

  local had_lapsed, headless = take_out(unleased, unleased_owners), {}
  each('HDEL', leases, unleased)
  if ended > 0 and call('EXISTS', states, losses) > 0 then
    for _, removed in ipairs({ finished, shelved, buried }) do
      rarely('HDEL', states, removed)
      rarely('HDEL', losses, removed)
    end
    rarely('HDEL', losses, cleared)
  end
  if not plain then
    leave(finished, headless)
    leave(shelved, headless)
  end
  forget(finished)
  line_up(unpack(again))
  each('HSET', states, saved)
  note_failures(failed, notes)
  each('ZADD', done, kept)
  each('HSET', letters, stories)
  advance(headless)
  for _, id in ipairs(handed_back) do
    if had_lapsed[id] ~= nil then forgive(id) end
  end
  for _, index in ipairs(stale) do forgive(ids[index + 1]) end
  return stale
end

-- Puts the jobs whose leases have run out back in line, and counts them. Their tokens stay.
local function reap(counts_losses, condemned_at)
  local ended = call('ZRANGE', running, '-inf', as_millis(horizon), 'BYSCORE', 'LIMIT', '0', as_text[BATCH], 'WITHSCORES')
  local ids, dues, counts = {}, {}, {}
  for n = 1, #ended / 2 do ids[n], dues[n] = ended[2 * n - 1], from_millis(ended[2 * n]) end
  local owners, stored = owners_of(ids), rarely('HMGET', losses, ids)
  for n, id in ipairs(ids) do
    local count = read_losses(stored[n]) + (counts_losses and 1 or 0)
    if count > 0 then append(counts, id, count) end
    if count >= condemned_at then dues[n] = now + REPRIEVE end
  end
  each('HSET', losses, counts)
  take_out(ids, owners)
  line_up(ids, owners, dues)
  return #ids
end

