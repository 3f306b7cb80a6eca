// Package onlink tells for which addresses this host would have to ask by ARP or neighbour discovery.
package onlink

// QuestionFrames is how often an agent sends a question of its own, unless it is answered sooner.
const QuestionFrames = 2
