-- Ends a SET: adds the line in the next parameter to a history, and drops the first of five.
, failures = CASE
    WHEN length(failures) - length(replace(failures, char(10), '')) >= 5
    THEN substr(failures, instr(failures, char(10)) + 1)
    ELSE ifnull(failures, '')
END || ?
