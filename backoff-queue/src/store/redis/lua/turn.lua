-- As engine/turn.rs. A network can also hold a turn up until a later one has run, and it then does nothing.
--
-- ARGV, from the fourth: the last turn that was answered; the token and the length of a lease; the fields of
-- `claim` and of its `limits`; whether to count losses and to pass dead letters; how many writes to destinations
-- there are, and those; then the settlements. Those in a row that differ only in their ids are sent as one run:
-- the token, the action, the note, how many there are, and the ids.
-- Returns the fields of `Reply` in turn.rs.
local answered, token = tonumber(ARGV[4]), ARGV[5]
local claim = {
  jobs = tonumber(ARGV[7]), suspects = tonumber(ARGV[8]), idle = ARGV[9] == '1', bytes = tonumber(ARGV[10]),
  suspect_at = tonumber(ARGV[11]), isolated_at = tonumber(ARGV[12]), condemned_at = tonumber(ARGV[13]),
  first_round = tonumber(ARGV[14]), tells_lateness = ARGV[15] == '1',
  limits = {
    per_key = tonumber(ARGV[16]), spacing = tonumber(ARGV[17]), burst = tonumber(ARGV[18]), at_once = tonumber(ARGV[19]),
  },
  passed = {}, losses_of = {}, looked_past = 0,
}
local counts_losses, passes_dead_letters, writes = ARGV[20] == '1', ARGV[21] == '1', tonumber(ARGV[22])

-- Each write is a key, the expected state, the new one, and these. Each is empty if it is 0 or none.
local ALLOWANCE = { 'not_before', 'spacing', 'at_once', 'gap', 'slowed_gap', 'patience' }
local FIRST_WRITE, WRITE_LENGTH = 23, 3 + #ALLOWANCE

local function note_hold_ups(key, memory)
  call(memory.gap and 'SADD' or 'SREM', open, key)
  call(memory.spacing and 'SADD' or 'SREM', slowed, key)
end

-- Returns the index and the state of each destination that was not as expected.
local function write_destinations()
  local names, conflicts = {}, {}
  for n = 1, writes do names[n] = ARGV[FIRST_WRITE + WRITE_LENGTH * (n - 1)] end
  load_memories(names)
  for n, key in ipairs(names) do
    local first, memory = FIRST_WRITE + WRITE_LENGTH * (n - 1), known_memories[key] or {}
    local expected, state, is_new_allowance = ARGV[first + 1], ARGV[first + 2], false
    if (memory.state or '') ~= expected then
      append(conflicts, n - 1, memory.state or '')
    else
      for index, field in ipairs(ALLOWANCE) do
        local value = tonumber(ARGV[first + 2 + index])
        memory[field], is_new_allowance = value, is_new_allowance or memory[field] ~= value
      end
      if state ~= expected or is_new_allowance then
        memory.state = state ~= '' and state or nil
        memory.probed_at, memory.probe = memory.gap and (memory.probed_at or now), memory.gap and memory.probe
        remember(key, memory, max(now, memory.not_before or 0) + MEMORY)
        note_hold_ups(key, memory)
        if is_new_allowance then offer(key, now) end
      end
    end
  end
  return conflicts
end

local function pass_dead_letters()
  local ids, headless = call('SPOP', stuck, BATCH), {}
  leave(ids, headless)
  advance(headless)
  return #ids > 0 and call('EXISTS', stuck) == 1
end

local function forget_what_is_over()
  local expired = call('ZRANGE', done, '-inf', last_due, 'BYSCORE', 'LIMIT', '0', as_text[BATCH])
  each('ZREM', done, expired)
  forget(expired)
  local names = call('ZRANGE', reviews, '-inf', digits(horizon), 'BYSCORE', 'LIMIT', '0', as_text[BATCH])
  load_memories(names)
  load_slots(names)
  for _, key in ipairs(names) do
    local memory = known_memories[key] or {}
    if not memory.paused_at and not has_live_jobs(key) then
      memory = {}
      note_hold_ups(key, memory)
    end
    remember(key, memory, now + MEMORY)
  end
end

local ids, endings, settlements, run = {}, {}, 0, FIRST_WRITE + WRITE_LENGTH * writes
while ARGV[run] do
  local ending, length = new_ending(unpack(ARGV, run, run + 2)), tonumber(ARGV[run + 3])
  for n = 1, length do ids[settlements + n], endings[settlements + n] = ARGV[run + 3 + n], ending end
  settlements, run = settlements + length, run + 4 + length
end

local last, last_token, unheard, repeated, stale = read_receipt()
if number <= last then return redis.error_reply('BACKOFF_LATE a later turn has already run') end
if last > answered then
  local hand_backs, hand_back = {}, new_ending(last_token, 'h', '')
  for n = 1, #unheard do hand_backs[n] = hand_back end
  settle(unheard, hand_backs, false)
  ids, endings = { unpack(ids, repeated + 1) }, { unpack(endings, repeated + 1) }
else
  repeated, stale = 0, {}
end
local conflicts = write_destinations()
-- A plain queue has none of these, so its turns need not look at them.
claim.plain = call('EXISTS', keys, orders, memories, full, done) == 0
if #ids > 0 then
  for _, index in ipairs(settle(ids, endings, claim.plain)) do append(stale, repeated + index) end
end

local has_more_to_pass = passes_dead_letters and not claim.plain and pass_dead_letters()
local lost_leases = reap(counts_losses, claim.condemned_at)
if not claim.plain then forget_what_is_over() end
give_turns()
local haul = {
  token = padded[token], lease_end = as_millis(now + ARGV[6]),
  ids = {}, payloads = {}, keys = {}, lost = {}, notes = {}, lateness = {},
}
local blocked = claim.jobs > 0 and not queue_pause.paused_at and make_claim(claim, haul)
save_slots()
if #haul.ids > 0 or settlements > 0 or number > answered + 1 then write_receipt(token, haul.ids, settlements, stale) end

local first = has_more_to_pass and 0
if not first and call('EXISTS', live, keyed, running) > 0 then
  first = queue_pause.paused_at and NEVER
    or min(tonumber(first_score(turns)) or NEVER, from_millis(first_score(running)) or NEVER, NEVER)
end
return {
  now, first or false, blocked and 1 or 0, queue_pause.paused_for or 0,
  stale, conflicts, haul.lost, haul.notes, lost_leases, haul.lateness,
  cmsgpack.pack(haul.ids, haul.payloads, rarely('HMGET', states, haul.ids), haul.keys),
}
