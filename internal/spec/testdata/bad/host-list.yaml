cp1
cp2
