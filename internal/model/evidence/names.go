package evidence

// FormatOfNames is the first format whose readers judge names and the spec's endpoints.
const FormatOfNames = 3
