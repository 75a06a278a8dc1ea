// For --quick: Temporal notices a lost worker in 3 s. That also makes it retry activities that are only slow.
export const HASTE_MS = 3_000;

export const interceptors = () => ({
  outbound: [
    {
      scheduleActivity: (input, next) =>
        next({ ...input, options: { ...input.options, heartbeatTimeout: HASTE_MS } }),
    },
  ],
});

export const clientInterceptor = {
  signalWithStart: (input, next) =>
    next({ ...input, options: { ...input.options, workflowTaskTimeout: HASTE_MS } }),
};
