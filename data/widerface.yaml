# WIDER FACE as unpacked. `faceyolo download widerface` puts it there.
path: data/widerface
names: [face]
