/*
 * Two models, which `npm run test:model` checks. The first is of one prompt under one wire key,
 * between a client and a ledger. With -DACTIONS it is the second, of the action boundary, below.
 *
 * Properties
 *   at_most_once    The prompt has at most one effect.
 *   safe_is_true    Once the client holds safe-to-resend, nothing sent so far has had an effect
 *                   or ever has one.
 *   cancel_is_true  A prompt that was ever `cancelled` never has an effect.
 *   done_is_true    A `completed` prompt has had exactly one effect.
 *   hold_is_needed  `in-doubt` needs a wipe. `interrupted` needs a turn that is over, and whose
 *                   owner crashed or whose record was pruned.
 *   The prompt always ends final or held: no deadlock, and no cycle (there is no progress label,
 *   so spin reports every cycle).
 *
 * Bounds
 *   FAULTS faults in all, in any mix and order: a client crash, a cut link, a ledger crash, a safe
 *   refusal, a wipe. So at most FAULTS + 1 attempts, connections and ledgers. A cancel, pruning, and
 *   losing or delaying what a dead connection carried are free.
 *
 * Assumed
 *   A commit is atomic and durable. A ledger never goes back in time under the same id, as it would
 *   if restored from a backup, and pruning keeps its fences. A request reaches only the ledger that
 *   its connection was made to.
 *
 * Left out
 *   Other keys, sessions and clients; content and updates; the accepted notice; `session/cancel` on
 *   the wire; turns that end in an error; back-off and the attempt limit; all that follows a hold
 *   (another look, `resolve`, `verify`, follow-ups). There is no clock: a message lost in silence
 *   ends at the client's deadline, which is a cut link here.
 *
 * Switches, each of which takes out one rule
 *   -DNO_FENCE  -DNO_COMMIT_BEFORE_WRITE  -DNO_COMMIT_BEFORE_RUN  -DNO_LEDGER_ID_CHECK
 */

#ifndef FAULTS
#define FAULTS 3
#endif

byte faults;
#define may_fail (faults < FAULTS)

#ifndef ACTIONS

mtype = { queued, sending, in_doubt, cancelled,  /* the prompt's states */
          completed, interrupted,                /* the prompt's, and the record's */
          absent, running, pruned,               /* the record's */
          refused, none };                       /* replies, besides the record's states */

/* The outbox: all that the client has after a crash. */
mtype state = queued;
byte attempt;
byte sent_to;       /* the ledgerId that the attempt went to */
bool cancel_asked;

/* The client's process and its latest connection. */
bool crashed;
byte connection;
bool up;
mtype reply = none;

/* Ledgers by id. A wipe starts the next one; what was under way in the old one may still go on. */
byte ledger;
mtype record[FAULTS + 1] = absent;
byte fence[FAULTS + 1];    /* attempts up to this one are refused */
byte highest[FAULTS + 1];  /* the highest attempt that started or joined the running turn */
bool owned[FAULTS + 1];    /* the process that runs the handler is alive */

/* What only the properties see. Copies of the prompt are numbered as they are written. */
byte copies;
byte cleared;       /* the client has called the copies up to this one safe */
byte acted;         /* the copy that had the first effect */
byte effects;
bool was_cancelled; /* sticks, in case a later commit overwrites the state */

#define live(c) (up && c == connection)
#define max(a, b) (a > b -> a : b)

inline answer(c, value) {
  reply = (live(c) -> value : reply)
}

/* Never lowered: a delayed status may ask about an earlier attempt. */
inline raise_fence(id, n) {
#ifdef NO_FENCE
  skip
#else
  fence[id] = max(fence[id], n)
#endif
}

/* Every request and join looks, as the owner may have been another process on the same store. */
inline notice_dead_owner(id) {
  record[id] = (record[id] == running && !owned[id] -> interrupted : record[id])
}

/* Outside a turn the ledger has nothing uncommitted, so there its crash is just a cut link. */
inline crash_owner(c, id) {
  faults++;
  owned[id] = false;
#ifdef NO_COMMIT_BEFORE_RUN
  record[id] = absent;
#endif
  up = (up && c != connection)  /* a client that has joined through another process stays connected */
}

/*
 * Each request is a process, so it can arrive at any later time, after any later request.
 * It is attempt n, written on connection c to the ledger `id`.
 */
proctype Status(byte n, c, id) {
  if
  :: !live(c)  /* lost */
  :: atomic {
       notice_dead_owner(id);
       if
       :: record[id] == absent -> raise_fence(id, n)
       :: else
       fi;
       answer(c, record[id])
     }
  fi
}

proctype Prompt(byte n, c, id, copy) {
  if
  :: !live(c) -> goto done  /* lost */
  :: atomic { n <= fence[id] -> answer(c, refused); goto done }
  :: atomic { n > fence[id] && record[id] != absent -> highest[id] = max(highest[id], n); goto join }
  :: atomic {
       /* One transaction: a status between the look at the fence and the commit would say `absent`. */
       n > fence[id] && record[id] == absent ->
       record[id] = running; highest[id] = n; owned[id] = true
     }
  fi;

  if
  :: atomic { may_fail -> crash_owner(c, id); goto done }
  :: atomic {
       /* A safe refusal. Without the fence, a delayed repeat would find no record and run. */
       may_fail -> faults++;
       record[id] = absent; owned[id] = false; raise_fence(id, highest[id]);
       answer(c, refused); goto done
     }
  :: atomic { effects++; acted = (acted -> acted : copy) }
  fi;

  if
  :: atomic { may_fail -> crash_owner(c, id); goto done }
  :: atomic { record[id] = completed; owned[id] = false; answer(c, completed); goto done }
  fi;

join:
  atomic {
    !owned[id] -> notice_dead_owner(id);
    answer(c, (record[id] == absent -> refused : record[id]))
  }

done:
  skip
}

inline cancel_if_queued() {
  was_cancelled = was_cancelled || cancel_asked && state == queued;
  state = (cancel_asked && state == queued -> cancelled : state)
}

inline write_prompt(n) {
  atomic {
    if
    :: up -> copies++; run Prompt(n, connection, peer, copies)
    :: else
    fi
  }
}

/* A reply that is on its way when the link dies may or may not get through. */
inline await_reply() {
  atomic {
    if
    :: reply != none -> got = reply; reply = none
    :: !up -> got = none
    fi
  }
}

active proctype Client() {
  byte peer;  /* the ledgerId of this connection */
  mtype got;

  do
  :: {
       atomic {
         if
         :: !up -> connection++; up = true; reply = none; peer = ledger
         :: else
         fi
       };
       if
#ifdef NO_COMMIT_BEFORE_WRITE
       :: atomic { state == queued -> cleared = copies; write_prompt(attempt + 1) }
          atomic { state = sending; attempt++; sent_to = peer }
#else
          /* One transaction with the look at the state, or a cancel could slip in between. */
       :: atomic { state == queued -> cleared = copies; state = sending; attempt++; sent_to = peer }
          write_prompt(attempt);
#endif
          await_reply()
       :: state == sending ->
          atomic {
            if
            :: up -> run Status(attempt, connection, peer)
            :: else
            fi
          }
          await_reply();
          if
#ifndef NO_LEDGER_ID_CHECK
          :: got != none && peer != sent_to -> got = in_doubt
#endif
          :: else
          fi;
          if
          :: got == running || got == completed || got == interrupted ->
             write_prompt(attempt);  /* the same number: it joins or replays, and is no new attempt */
             await_reply()
          :: else
          fi
       :: else -> break
       fi;
       atomic {
         if
         :: got == absent || got == refused -> state = queued; cleared = copies; cancel_if_queued()
         :: got == completed || got == interrupted || got == in_doubt -> state = got
         :: got == pruned -> state = interrupted  /* it had a record, so there is no doubt */
         :: got == none  /* the link died: reconcile */
         fi;
         got = none
       }
     } unless { atomic { crashed -> crashed = false; got = none } }  /* between any two steps */
  od
}

active proctype World() {
  do
  :: atomic { may_fail && up -> faults++; up = false }            /* a cut link */
  :: atomic { may_fail -> faults++; up = false; crashed = true }  /* a client crash */
  :: atomic { may_fail -> faults++; up = false; ledger++ }        /* a wipe */
  :: atomic { record[ledger] == completed || record[ledger] == interrupted -> record[ledger] = pruned }
  :: atomic { !cancel_asked -> cancel_asked = true; cancel_if_queued() }
  :: break  /* or a later fault could free a stuck client, and hide the deadlock */
  od
}

/* Never set: asserting one puts the property's name in spin's report. */
bool at_most_once, safe_is_true, cancel_is_true, done_is_true, hold_is_needed;

#define turn_over (!owned[sent_to] && (record[sent_to] == interrupted || record[sent_to] == pruned))

active proctype Properties() {
end:
  atomic {
    if
    :: effects > 1 -> assert(at_most_once)
    :: effects > 0 && acted <= cleared -> assert(safe_is_true)
    :: was_cancelled && effects > 0 -> assert(cancel_is_true)
    :: state == completed && effects != 1 -> assert(done_is_true)
    :: state == in_doubt && ledger == 0 || state == interrupted && !turn_over -> assert(hold_is_needed)
    fi
  }
}

#else

/*
 * The action boundary: one prompt with one action, a client that goes on by itself, and no ledger.
 *
 * Properties
 *   at_most_once    The action has at most one effect, though every follow-up asks for it again.
 *   done_is_true    A `completed` prompt has had exactly one effect.
 *   hold_is_needed  A held prompt's turn was not witnessed, or its action has no result.
 *   The prompt always ends completed or held.
 *
 * Bounds
 *   FAULTS faults in all: a client crash, a cut link (as which the agent's death shows), a command
 *   that fails, a command that is killed midway. Hooks that are off are free. Recovery may or may
 *   not be able to stop the old agent and to read its keeper.
 *
 * Assumed
 *   A command that fails by itself has had no effect. A turn whose hooks are off says nothing at the
 *   boundary, and heeds a follow-up that tells it of the effect.
 *
 * Left out
 *   Other actions, and so a repeat that is allowed after other work; permissions; cancels; hooks
 *   that stop in mid-turn; the attempt limit.
 *
 * Switches, each of which takes out one rule
 *   -DNO_COMMIT_BEFORE_ANSWER  -DNO_GUARD  -DNO_PROOF  -DNO_WAIT_FOR_KEEPER
 */

mtype = { queued, sending, completed, held,  /* the prompt's states */
          none, started, succeeded,          /* what the journal and the keeper know; none if it did not act */
          allow, refuse };                   /* answers */

/* The outbox. */
mtype state = queued;
byte attempt;
bool proven;           /* the hooks of the last attempt have shown themselves */
mtype journal = none;

/* The link of the last attempt, and what is on its way over it. */
bool crashed, up;
bool asking, has_result, ended;
mtype result;
mtype answer[FAULTS + 2] = none;  /* by attempt, since it can still arrive when the link is down */

/* The agents' side. */
bool stopped[FAULTS + 2];  /* by attempt */
bool command_runs;
mtype kept = none;     /* the keeper's record, which outlives the agent */
byte effects;

#define live(n) (up && n == attempt)

proctype Command() {
  if
  :: atomic { may_fail -> faults++; kept = none; command_runs = false; goto done }  /* it fails */
  :: atomic { may_fail -> faults++; command_runs = false; goto done }               /* it is killed */
  :: effects++
  fi;
  atomic {
    if
    :: may_fail -> faults++  /* it is killed */
    :: kept = succeeded
    fi;
    command_runs = false
  }
done:
  skip
}

proctype Turn(byte n) {
  bool insisted;

  if
  :: atomic { !stopped[n] && effects == 0 -> effects++; goto finish }  /* its hooks are off */
  :: atomic { live(n) -> proven = true }
  :: !live(n) -> goto done
  fi;

ask:
  atomic { asking = asking || live(n) };
  atomic {
    if
    :: answer[n] == allow && !stopped[n] ->
       answer[n] = none; kept = started; command_runs = true; run Command()
    :: answer[n] == refuse && !insisted -> answer[n] = none; insisted = true; goto ask
    :: answer[n] == refuse && insisted -> goto finish
    :: !live(n) -> goto done  /* no answer means that it does not run */
    fi
  };
  atomic {
    !command_runs ->
    if
    :: !live(n) -> goto done
    :: live(n) && kept == started -> up = false; goto done  /* no result, and the turn times out */
    :: live(n) && kept != started -> result = kept; has_result = true
    fi
  };
  atomic {
    if
    :: live(n) && !has_result && result == none -> goto ask  /* a command that failed may run again */
    :: live(n) && !has_result && result == succeeded
    :: !live(n) -> goto done
    fi
  };

finish:
  atomic { ended = ended || live(n) };
done:
  skip
}

active proctype Client() {
  do
  :: {
       if
       :: atomic {
            state == queued -> state = sending; attempt++; proven = false; kept = none;
            up = true; asking = false; has_result = false; ended = false; run Turn(attempt)
          }
       :: atomic { state == sending && up && has_result -> journal = result; has_result = false }
       :: atomic { state == sending && up && ended -> state = completed }
       :: atomic { state == sending && up && asking -> asking = false };
          if
#ifndef NO_GUARD
          :: journal != none -> answer[attempt] = refuse
#endif
#ifdef NO_COMMIT_BEFORE_ANSWER
          :: else -> answer[attempt] = allow; journal = started
#else
          :: else -> journal = started; answer[attempt] = allow
#endif
          fi
       :: state == sending && !up ->
          if
          :: journal == started ->
             stopped[attempt] = true;
#ifdef NO_WAIT_FOR_KEEPER
             journal = (command_runs -> none : kept)
#else
             atomic { !command_runs -> journal = kept }
#endif
          :: skip  /* the agent is out of sight, or has no keeper */
          fi;
#ifdef NO_PROOF
          state = (journal != started -> queued : held)
#else
          state = (proven && journal != started -> queued : held)
#endif
       :: state == completed || state == held -> break
       fi
     } unless { atomic { crashed -> crashed = false } }  /* between any two steps */
  od
}

active proctype World() {
  do
  :: atomic { may_fail && up -> faults++; up = false }            /* a cut link */
  :: atomic { may_fail -> faults++; up = false; crashed = true }  /* a client crash */
  :: break
  od
}

bool at_most_once, done_is_true, hold_is_needed;

active proctype Properties() {
end:
  atomic {
    if
    :: effects > 1 -> assert(at_most_once)
    :: state == completed && effects != 1 -> assert(done_is_true)
    :: state == held && proven && journal != started -> assert(hold_is_needed)
    fi
  }
}

#endif
