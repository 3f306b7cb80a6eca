// Package harm holds real services, firewalls and switch ports unharmed through repeated runs.
package harm
