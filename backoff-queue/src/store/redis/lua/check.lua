-- Returns the queue's format, and the sections of INFO that matter to us if the ACL allows them.
local sections = {}
for _, name in ipairs({ 'server', 'memory', 'persistence', 'replication' }) do
  local section = redis.pcall('INFO', name)
  if type(section) == 'string' then append(sections, section) end
end
return { found, table.concat(sections) }
